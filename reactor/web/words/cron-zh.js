// A cron expression in Chinese. For the rarer forms it gives null, and the daemon's English stands.

const DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
const MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const LIST = /^\d+(-\d+)?(,\d+(-\d+)?)*$/;
const NUMBERS = /^\d+(,\d+)*$/;

const listed = (field, word) => field.replace(/\d+/g, word).replaceAll("-", "至").replaceAll(",", "、");

export function cronInChinese(expression) {
  const number = (name) => (DAYS.includes(name) ? DAYS.indexOf(name) : MONTHS.indexOf(name) + 1 || name);
  const fields = expression
    .toUpperCase()
    .replaceAll("?", "*")
    .replace(/[A-Z]+/g, number)
    .trim()
    .split(/\s+/);
  const [minute, hour, day, month, weekday] = fields;
  if (fields.length !== 5 || !fields.slice(1).every((each) => each === "*" || LIST.test(each))) return null;
  const time = timeOfDay(minute, hour);
  if (!time) return null;
  const months = month === "*" ? "" : `每年${listed(month, (n) => `${n}月`)}的`;
  const days = [
    day !== "*" && (months ? "" : "每月") + listed(day, (n) => `${n}日`),
    weekday !== "*" && `每${listed(weekday, (n) => `周${"日一二三四五六日"[n]}`)}`,
  ];
  return `${months}${days.filter(Boolean).join("及") || "每天"} ${time}`;
}

function timeOfDay(minute, hour) {
  if (NUMBERS.test(minute) && NUMBERS.test(hour)) {
    const at = (...parts) => parts.map((part) => part.padStart(2, "0")).join(":");
    return hour
      .split(",")
      .flatMap((each) => minute.split(",").map((past) => at(each, past)))
      .join("、");
  }
  const hours = hour === "*" ? "" : `${listed(hour, (n) => `${n}点`)}，`;
  if (LIST.test(minute)) return `${hours}每小时的第${listed(minute, (n) => n)}分`;
  const step = minute.match(/^\*(?:\/(\d+))?$/);
  return step && `${hours}每${step[1] ?? ""}分钟`;
}
