// Where the clock and its panel go, as plain functions of the viewport.

const MARGIN = 16;
const SIZES = { least: 40, usual: 60, most: 120 };
const GAP = 12;
const CORNER_PULL = 64;
const MIN_PANEL = { width: 300, height: 320 };

export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

/** `x` and `y` run from 0 to 1 across the room that the clock has, so a place survives a resized window. */
export const USUAL = { x: 1, y: 1, size: SIZES.usual, width: 380, height: 540 };

/** Whatever the page's storage held, as a valid place. */
export function validPlace(stored) {
  const number = (name) => (Number.isFinite(stored?.[name]) ? stored[name] : USUAL[name]);
  return {
    x: clamp(number("x"), 0, 1),
    y: clamp(number("y"), 0, 1),
    size: clamp(number("size"), SIZES.least, SIZES.most),
    width: Math.max(number("width"), MIN_PANEL.width),
    height: Math.max(number("height"), MIN_PANEL.height),
  };
}

export function roomFor({ size }, view) {
  return { x: Math.max(view.width - size - 2 * MARGIN, 1), y: Math.max(view.height - size - 2 * MARGIN, 1) };
}

export function clockBox(place, view) {
  const room = roomFor(place, view);
  return {
    left: MARGIN + place.x * room.x,
    top: MARGIN + place.y * room.y,
    width: place.size,
    height: place.size,
  };
}

/** To the nearest edge, and into its corner if that is near too. */
export function snapped(place, view) {
  const room = roomFor(place, view);
  const distance = (axis) => Math.min(place[axis], 1 - place[axis]) * room[axis];
  const nearest = Math.min(distance("x"), distance("y"));
  const along = (axis) =>
    distance(axis) <= Math.max(nearest, CORNER_PULL) ? Math.round(place[axis]) : place[axis];
  return { ...place, x: along("x"), y: along("y") };
}

/** Toward the middle of the window: 1 or -1 on each axis. */
export const inward = ({ x, y }) => ({ x: x < 0.5 ? 1 : -1, y: y < 0.5 ? 1 : -1 });

/** Beside a clock on a side edge where there is room, and otherwise above or below it. */
export function panelBox(place, view) {
  const clock = clockBox(place, view);
  const toward = inward(place);
  const width = Math.min(place.width, view.width - 2 * MARGIN);
  const beside = place.y % 1 !== 0 && width + GAP <= roomFor(place, view).x;
  const free = toward.y > 0 ? view.height - clock.top - place.size - GAP - MARGIN : clock.top - GAP - MARGIN;
  const height = Math.min(place.height, beside ? view.height - 2 * MARGIN : free);
  const start = (edge, direction, length, apart) => {
    const shift = apart ? place.size + GAP : 0;
    return direction > 0 ? edge + shift : edge + place.size - length - shift;
  };
  return {
    left: clamp(start(clock.left, toward.x, width, beside), MARGIN, view.width - width - MARGIN),
    top: clamp(start(clock.top, toward.y, height, !beside), MARGIN, view.height - height - MARGIN),
    width,
    height,
  };
}
