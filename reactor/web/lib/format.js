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
export const inFull = (time) => date(time, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
export const ownZone = () => formatter(Intl.DateTimeFormat, {}).resolvedOptions().timeZone;

/** The day of a time in a zone, such as 2030-06-01. */
export function isoDay(time, timeZone) {
  const options = {
    year: "numeric",
    month: "2-digit",
    day: "2-digit",
    calendar: "gregory",
    numberingSystem: "latn",
    timeZone,
  };
  const parts = formatter(Intl.DateTimeFormat, options).formatToParts(new Date(time));
  return ["year", "month", "day"].map((name) => parts.find(({ type }) => type === name).value).join("-");
}

/** The zone if the browser knows its name, and otherwise the browser's own. */
export function knownZone(timeZone) {
  try {
    return formatter(Intl.DateTimeFormat, { timeZone }) && timeZone;
  } catch {
    return ownZone();
  }
}

/** For the options of a date: the year is named unless it is this one. */
export const yearOf = (time) =>
  new Date(time).getFullYear() === new Date().getFullYear() ? undefined : "numeric";

export function dayAndClock(time, timeZone, second) {
  const day = { weekday: "short", year: yearOf(time), month: "short", day: "numeric", timeZoneName: "short" };
  return date(time, { ...day, hour: "2-digit", minute: "2-digit", second, hourCycle: "h23", timeZone });
}

/** The seconds are named if two of the times would look alike without them. */
export function distinctTimes(times, timeZone) {
  const written = (second) => times.map((time) => dayAndClock(time, timeZone, second));
  const brief = written();
  return new Set(brief).size === times.length ? brief : written("2-digit");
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
  const digits = number > 0 && number < 0.01 ? { maximumSignificantDigits: 2 } : {};
  const options = { style: "currency", currency: "USD", currencyDisplay: "narrowSymbol", ...digits };
  return formatter(Intl.NumberFormat, options).format(number);
}
