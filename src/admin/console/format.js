// Numbers, times and scopes as text.

export const NONE = "–";
export const DAY_MS = 86_400_000;

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const count = (value) => whole.format(value);
export const short = (value) => compact.format(value);
export const decimal = (value) => fine.format(value);
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const sum = (rows, pick) => rows.reduce((total, row) => total + pick(row), 0);
export const ratio = (part, all) => (all ? part / all : null);
export const reused = (usage) => ratio(usage.cached_tokens, usage.prompt_tokens);
export const percent = (share) => (share === null ? NONE : `${+(100 * share).toFixed(1)}%`);

export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  return `${+(value / 1024 ** power).toFixed(1)} ${units[power]}`;
}

export function duration(seconds) {
  const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
  const fits = ([, size]) => seconds === size || seconds >= 2 * size;
  const [noun, size] = units.find(fits) ?? units.at(-1);
  return plural(Math.floor(seconds / size), noun);
}

// All times are UTC, like the log's and the usage table's.
export const moment = (iso) => iso.slice(0, 19).replace("T", " ");
export const clock = (iso) => iso.slice(11, 19);
export const daysAgo = (days) => new Date(Date.now() - days * DAY_MS).toISOString().slice(0, 10);

// The server's messages start in lower case and have no full stop.
export function sentence(text) {
  const start = /^(?!kvseal)[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
  return /(^|[.?!])$/.test(start) ? start : `${start}.`;
}

export function splitScope(scope) {
  const decode = (name) => name.replace(/%2F|%25/gi, decodeURIComponent);
  return scope ? scope.split("/").map(decode) : [];
}

export function joinScope(names) {
  const encode = (name) => name.replace(/%(?=2F|25)/gi, "%25").replaceAll("/", "%2F");
  return names.filter(Boolean).map(encode).join("/");
}
