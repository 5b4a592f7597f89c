// Numbers and times, as people read them.

export const count = number => number.toLocaleString("en");

export const rate = number => number >= 10 ? count(Math.round(number)) : String(Number(number.toPrecision(2)));

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return seconds < 6e7 ? `${Math.round(seconds / 86400)} days` : "years";
}

// reasonOf gives a device's reason with its age, some seconds after it was reported.
export function reasonOf({reason, reasonseconds}, later = 0) {
  if (!reason) return "";
  return reasonseconds === undefined ? sentence(reason) : `${sentence(reason)} (${duration(reasonseconds + later)} ago)`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  const scaled = bytes / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// clock gives the browser's local time, with the date if that is not today.
export function clock(time) {
  const date = new Date(time);
  const text = date.toLocaleTimeString("en-GB");
  if (date.toDateString() === new Date().toDateString()) return text;
  return `${date.toLocaleDateString("en-GB", {day: "numeric", month: "short"})} ${text}`;
}
