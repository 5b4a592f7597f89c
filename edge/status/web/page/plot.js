// A curve of every sample, by the samples' own time, with what the weigher sees and the events marked on it.

import {visible} from "../common/dom.js";
import {clock} from "../common/words.js";
import {eventName, eventTone} from "./words.js";

const maxPoints = 40000;
const maxMarks = 100;
const margin = {top: 34, right: 6, bottom: 20};
const unmarked = ["COMMAND_RESULT", "INVALID_MESSAGE", "DEVICE_CONNECTED", "READING_TAKEN"];
const timeSteps = [5, 10, 15, 30, 60, 300, 600, 1800].map(seconds => seconds * 1000);

export class Plot {
  #canvas;
  #channel;
  #unit = "";
  #points = [];
  #marks = [];
  #weigher = {};
  // rests are those that the weigher chose, each {settled, weight, from, to}.
  #rests = [];
  // span is the milliseconds shown, and gap the silence that breaks the line.
  #span = 30000;
  #gap = 5000;

  constructor(canvas) {
    this.#canvas = canvas;
    this.draw();
  }

  add({channel, unit, times, values, events, device, weigher}) {
    const interval = device.rate > 0 ? 1000 / device.rate : 0;
    this.#span = Math.min(Math.max(30000, 20 * interval), 3600000);
    this.#gap = Math.max(2000, 3 * interval);
    if (channel !== this.#channel) this.#points = [];
    this.#channel = channel;
    this.#unit = visible(unit ?? "");
    times.forEach((time, i) => {
      // A device whose clock was set back starts afresh.
      if (time < this.#points.at(-1)?.time - this.#span) this.#points = [];
      this.#points.push({time, value: values[i]});
    });
    const end = this.#points.at(-1)?.time;
    this.#points = this.#points.filter(point => point.time >= end - this.#span).slice(-maxPoints);
    this.#marks = [...this.#marks, ...events.filter(event => !unmarked.includes(event.type))].slice(-maxMarks);
    this.#weigher = weigher ?? {};
    this.#addRest();
  }

  // The rest is drawn over the newest run of samples at its weight. The choice stands while the
  // load leaves, so a later run at that weight is no part of it.
  #addRest() {
    const {rest, band, settled} = this.#weigher;
    if (rest === undefined) return;
    const belongs = point => point.value !== null && Math.abs(point.value - rest) <= band;
    const last = this.#points.findLastIndex(belongs);
    if (last < 0) return;
    const first = this.#points.findLastIndex((point, i) => i < last && !belongs(point)) + 1;
    const run = {settled, weight: rest, from: this.#points[first].time, to: this.#points[last].time};
    const known = this.#rests.at(-1);
    if (known?.settled !== settled) this.#rests = [...this.#rests, run].slice(-maxMarks);
    else if (run.from <= known.to) Object.assign(known, {weight: rest, to: run.to});
  }

  draw() {
    const canvas = this.#canvas;
    const {clientWidth: width, clientHeight: height} = canvas;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const colour = name => style.getPropertyValue(`--${name}`);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.fillStyle = colour("quiet");
    const values = this.#points.map(point => point.value).filter(value => value !== null);
    canvas.dataset.points = values.length;
    if (!values.length) {
      pen.textAlign = "center";
      pen.fillText("The curve starts with the next sample.", width / 2, height / 2);
      return;
    }

    const lines = this.#weigherLines();
    const shown = [...values, ...lines.map(line => line.value)];
    const levels = levelsFor(shown.reduce((a, b) => Math.min(a, b)), shown.reduce((a, b) => Math.max(a, b)));
    const left = Math.max(...levels.map(level => pen.measureText(this.#withUnit(level)).width)) + 10;
    const right = width - margin.right;
    const bottom = height - margin.bottom;
    const end = this.#points.at(-1).time;
    const frame = {
      pen, colour, left, right, bottom, end,
      x: time => right - (end - time) / this.#span * (right - left),
      y: value => bottom - (value - levels[0]) / (levels.at(-1) - levels[0]) * (bottom - margin.top),
    };
    this.#drawAxes(frame, levels);
    canvas.dataset.rests = this.#drawRests(frame);
    this.#drawCurve(frame);
    drawLines(frame, lines);
    canvas.dataset.lines = lines.length;
    canvas.dataset.marks = this.#drawMarks(frame);
  }

  #withUnit(value) {
    return `${value} ${this.#unit.slice(0, 8)}`.trim();
  }

  #weigherLines() {
    const {zero, threshold} = this.#weigher;
    if (zero === undefined) return [];
    return [{name: "zero", value: zero, tone: "quiet"}, {name: "a load begins", value: threshold, tone: "warn"}];
  }

  #drawAxes({pen, colour, left, right, bottom, end, x, y}, levels) {
    pen.textAlign = "right";
    for (const level of levels) {
      pen.fillStyle = colour("line");
      pen.fillRect(left, Math.round(y(level)), right - left, 1);
      pen.fillStyle = colour("quiet");
      pen.fillText(this.#withUnit(level), left - 8, y(level) + 4);
    }
    const step = timeSteps.find(each => x(end + each) - right > 80) ?? this.#span;
    pen.textAlign = "center";
    for (let time = end - end % step; x(time) > left + 20; time -= step) {
      if (x(time) < right - 24) pen.fillText(clock(time), x(time), bottom + 16);
    }
  }

  #drawRests({pen, colour, left, x, y}) {
    const inView = this.#rests.filter(rest => x(rest.to) > left);
    pen.save();
    pen.fillStyle = colour("good");
    pen.globalAlpha = 0.35;
    for (const {from, to, weight} of inView) {
      const start = Math.max(x(from), left);
      pen.fillRect(start, y(weight) - 5, Math.max(x(to) - start, 4), 10);
    }
    pen.restore();
    return inView.length;
  }

  #drawCurve({pen, colour, x, y}) {
    setColour(pen, colour("accent"));
    pen.lineWidth = 1.75;
    pen.lineJoin = "round";
    pen.beginPath();
    let before = null;
    for (const point of this.#points) {
      if (point.value !== null) {
        const joined = before && before.value !== null && Math.abs(point.time - before.time) < this.#gap;
        pen[joined ? "lineTo" : "moveTo"](x(point.time), y(point.value));
        if (!joined || this.#points.length < 60) pen.fillRect(x(point.time) - 1.5, y(point.value) - 1.5, 3, 3);
      }
      before = point;
    }
    pen.stroke();
  }

  // Labels go in two rows, newest first, and are left out where they would overlap.
  #drawMarks({pen, colour, left, right, bottom, x}) {
    const freeUpTo = [right + 8, right + 8];
    let drawn = 0;
    pen.font = `600 ${pen.font}`;
    pen.textAlign = "right";
    pen.lineWidth = 1;
    pen.setLineDash([3, 3]);
    for (const mark of [...this.#marks].reverse()) {
      const at = Math.min(x(Date.parse(mark.time)), right);
      if (at < left) continue;
      const label = labelOf(mark);
      const row = freeUpTo.findIndex(free => at < free);
      const labelEnd = Math.max(at - 4, pen.measureText(label).width);
      setColour(pen, colour(eventTone(mark) || "quiet"));
      pen.beginPath();
      pen.moveTo(at, row < 0 ? margin.top : 3 + 14 * row);
      pen.lineTo(at, bottom);
      pen.stroke();
      if (row >= 0) {
        pen.fillText(label, labelEnd, 12 + 14 * row);
        freeUpTo[row] = labelEnd - pen.measureText(label).width - 6;
      }
      drawn++;
    }
    return drawn;
  }
}

function setColour(pen, colour) {
  pen.strokeStyle = colour;
  pen.fillStyle = colour;
}

function labelOf(mark) {
  if (!mark.type.startsWith("WEIGHT_") || !mark.headline) return visible(eventName(mark));
  return visible(mark.doubted ? `${mark.headline}?` : mark.headline);
}

// drawLines names the lines side by side, as they often lie too close for one name above the other.
function drawLines({pen, colour, left, right, y}, lines) {
  let labelStart = left + 4;
  pen.save();
  pen.textAlign = "left";
  pen.lineWidth = 1;
  pen.setLineDash([6, 4]);
  for (const {name, value, tone} of lines) {
    setColour(pen, colour(tone));
    pen.beginPath();
    pen.moveTo(left, y(value));
    pen.lineTo(right, y(value));
    pen.stroke();
    pen.fillText(name, labelStart, y(value) - 4);
    labelStart += pen.measureText(name).width + 12;
  }
  pen.restore();
}

// levelsFor gives round values that enclose a range.
function levelsFor(low, high) {
  const range = Math.max(high - low, Math.abs(high) / 1000) || 1;
  const power = 10 ** Math.floor(Math.log10(range / 4));
  const step = [1, 2, 5, 10].map(factor => factor * power).find(each => each >= range / 4) ?? range;
  // Noise just past a level, as around zero, is not worth a further one.
  const slack = 0.08;
  const first = Math.floor(low / step + slack);
  const steps = Math.max(Math.ceil(high / step - slack) - first, 1);
  return Array.from({length: steps + 1}, (_, i) => Number(((first + i) * step).toPrecision(12)));
}
