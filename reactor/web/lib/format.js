// Times, spans and amounts in the reader's language.

import { locale, t } from "./language.js";

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const made = new Map();

// Making a formatter costs far more than using one.
function formatter(Kind, options) {
  const key = Kind.name + locale() + JSON.stringify(options);
  if (!made.has(key)) made.set(key, new Kind(locale(), options));
  return made.get(key);
}

export const date = (time, options) => formatter(Intl.DateTimeFormat, options).format(new Date(time));
export const clock = (time) => date(time, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const inFull = (time) => date(time, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export function dayAndClock(time, timeZone) {
  const day = { weekday: "short", month: "short", day: "numeric" };
  return date(time, { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZone });
}

export function relative(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  if (Math.abs(seconds) < 10) return seconds > 1 ? t("in a moment") : t("just now");
  const [unit, size] = UNITS.find(([, each]) => Math.abs(seconds) >= each);
  return formatter(Intl.RelativeTimeFormat, { style: "long" }).format(Math.round(seconds / size), unit);
}

export function span(seconds) {
  const [unit, size] = seconds < 1 ? ["millisecond", 0.001] : UNITS.find(([, each]) => seconds >= each);
  const options = { style: "unit", unit, unitDisplay: "narrow", maximumFractionDigits: size < 1 ? 0 : 1 };
  return formatter(Intl.NumberFormat, options).format(Math.max(seconds, 0) / size);
}

export const between = (start, end) => span((new Date(end) - new Date(start)) / 1000);

export function amount(number) {
  const options = number < 10_000 ? {} : { notation: "compact", maximumFractionDigits: 1 };
  return formatter(Intl.NumberFormat, options).format(number);
}

export function dollars(number) {
  return formatter(Intl.NumberFormat, { style: "currency", currency: "USD" }).format(number);
}
