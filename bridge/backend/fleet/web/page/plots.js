// The histogram and the charts over time, drawn by uPlot in the page's colours.

import {make, visible} from "../common/dom.js";
import {sentence} from "../common/words.js";
import {stamp, withUnit} from "./parts.js";

const {uPlot} = globalThis;

const font = "12px system-ui, sans-serif";

const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const shortNumber = value => value.toLocaleString("en", {maximumSignificantDigits: 8});

function axis(more) {
  const line = {stroke: () => colour("line"), width: 1};
  return {stroke: () => colour("quiet"), font, labelFont: font, labelSize: 18, grid: line, ticks: line, ...more};
}

// tickLabels gives all the numbers of an axis the same decimal places.
function tickLabels(_chart, ticks) {
  const places = Math.max(0, ...ticks.map(tick => shortNumber(tick).split(".")[1]?.length ?? 0));
  return ticks.map(tick => tick.toLocaleString("en", {minimumFractionDigits: places, maximumFractionDigits: places}));
}

// The legend has a filled square for each series, and its values only while the pointer is on the chart.
const legend = {markers: {width: 0, fill: (chart, i) => chart.series[i].fill(chart, i) ?? chart.series[i].stroke(chart, i)}};

// valueAxis is as wide as its longest number.
const valueAxis = more => axis({
  values: tickLabels,
  size: (_, labels) => 22 + 7 * Math.max(2, ...(labels ?? []).map(label => label.length)),
  ...more,
});

// plot gives an element that holds a chart for as long as it is on show, and keeps it as wide as itself.
function plot(description, options, data) {
  const frame = make("div", "plot");
  frame.role = "img";
  frame.ariaLabel = visible(description);
  let chart = null;
  const observer = new ResizeObserver(() => requestAnimationFrame(() => {
    const size = {width: frame.clientWidth, height: frame.clientWidth < 600 ? 230 : 320};
    if (!frame.isConnected) observer.disconnect();
    if (!size.width) {
      chart?.destroy();
      chart = null;
    } else if (chart) {
      chart.setSize(size);
    } else {
      chart = new uPlot({...size, legend, ...options}, data, frame);
    }
  }));
  observer.observe(frame);
  return frame;
}

// histogram has a bar for each bin, around the weights that it can hold, and lines for the order's terms.
export function histogram({bins, step, terms, unit, min, max}) {
  const marks = [["under", terms?.limits?.under, "bad"], ["target", terms?.target, "good"], ["over", terms?.limits?.over, "bad"]]
    .filter(([, weight]) => weight !== undefined)
    .map(([name, weight, tone]) => ({label: `${name} ${weight}`, weight: Number(weight), tone}));
  const width = bins[0].to - bins[0].from;
  // The empty bin at the end tells uPlot the width of a lone bar.
  const middles = [...bins.map(bin => bin.from), bins.at(-1).to].map(from => Number(from) + (width - step) / 2);
  const shown = [middles[0], middles.at(-2), ...marks.map(mark => mark.weight)];
  const margin = Math.max((Math.max(...shown) - Math.min(...shown)) / 12, width);
  const bars = (label, tone) => ({
    label, width: 0, fill: () => colour(tone), points: {show: false}, paths: uPlot.paths.bars({size: [0.94, Infinity]}),
    value: (_, number) => number ?? "",
  });
  const binName = (_chart, _weight, _series, at) => bins[at] ? visible(withUnit(`${bins[at].from} to below ${bins[at].to}`, unit)) : "";
  return plot(`Histogram of the weights from ${min} to ${withUnit(max, unit)}`, {
    padding: [22, 26, 0, 0],
    cursor: {drag: {x: false}, points: {show: false}, y: false},
    scales: {
      x: {time: false, range: [Math.min(...shown) - margin, Math.max(...shown) + margin]},
      y: {range: (_chart, _low, high) => [0, high * 1.05]},
    },
    axes: [axis({label: visible(unit), space: 70, size: 32, values: tickLabels}), valueAxis({incrs: wholeSteps})],
    series: [{label: " ", value: binName}, bars("Weighings", "accent"), bars("Outside the limits", "bad")],
    hooks: {draw: [chart => marks.forEach(mark => drawMark(chart, mark))]},
  }, [middles, [...bins.map(bin => bin.count), null], [...bins.map(bin => bin.under + bin.over || null), null]]);
}

const wholeSteps = [0, 1, 2, 3, 4, 5, 6].flatMap(power => [1, 2, 5].map(digit => digit * 10 ** power));

function drawMark(chart, {label, weight, tone}) {
  const {ctx, bbox} = chart;
  const scale = devicePixelRatio;
  const x = Math.round(chart.valToPos(weight, "x", true));
  ctx.save();
  ctx.strokeStyle = colour(tone);
  ctx.fillStyle = colour(tone);
  ctx.lineWidth = 2 * scale;
  ctx.setLineDash([5 * scale, 3 * scale]);
  ctx.beginPath();
  ctx.moveTo(x, bbox.top);
  ctx.lineTo(x, bbox.top + bbox.height);
  ctx.stroke();
  ctx.font = font.replace("12px", `${12 * scale}px`);
  ctx.textAlign = "center";
  ctx.textBaseline = "bottom";
  ctx.fillText(label, x, bbox.top - 3 * scale);
  ctx.restore();
}

const lineTones = {max: "quiet", mean: "accent", min: "quiet", consumption: "accent", inflow: "good", outflow: "warn"};

// timePlot has a line for each of the points' keys. It calls zoom with a span that the user drags out.
export function timePlot(points, {span, unit, keys, zoom}) {
  // A period without a point breaks the lines.
  const periods = points.flatMap((point, i) => points[i + 1] && points[i + 1].start !== point.end ? [point, {start: point.end}] : [point]);
  const times = periods.map(point => Date.parse(point.start));
  const line = key => ({
    label: sentence(key), stroke: () => colour(lineTones[key]), width: lineTones[key] === "quiet" ? 0.5 : 2,
    value: (_, value) => value === null ? "" : visible(withUnit(shortNumber(value), unit)),
    points: {size: 5, fill: () => colour(lineTones[key]), filter: (chart, series, roomy) => roomy ? null : lonePoints(chart.data[series])},
  });
  const select = chart => {
    const {left, width} = chart.select;
    const [from, to] = [left, left + width].map(position => chart.posToVal(position, "x"));
    if (width > 4) zoom({from, to: Math.max(to, from + 60 * 1000)});
  };
  return plot(`Chart of ${keys.join(", ")} in ${unit}`, {
    ms: 1,
    padding: [10, 18, 0, 0],
    cursor: {drag: {setScale: false}, y: false},
    scales: {x: {range: [Math.min(span.from, times[0]), span.to]}},
    axes: [axis({space: 70, values: timeTicks}), valueAxis({label: visible(unit)})],
    series: [{label: " ", value: (_, time) => time === null ? "" : stamp(time).slice(0, -3)}, ...keys.map(line)],
    bands: keys.includes("min") ? [{series: [1, 3], fill: () => `color-mix(in srgb, ${colour("accent")} 15%, transparent)`}] : [],
    hooks: {setSelect: [select]},
  }, [times, ...keys.map(key => periods.map(point => key in point ? Number(point[key]) : null))]);
}

// lonePoints finds the values with no neighbour, which no line would show.
const lonePoints = values => [...values.keys()].filter(i => values[i] !== null && (values[i - 1] ?? null) === null && (values[i + 1] ?? null) === null);

// timeTicks has uPlot's formats by step: the usual one, then those for a new year, month and day. The clock has 24 hours.
const timeTicks = [
  [28 * 864e5, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [864e5, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [6e4, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
];
