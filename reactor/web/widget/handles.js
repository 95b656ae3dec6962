// Dragging, by pointer or by arrow keys.

const MIN_DRAG = 4;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** `begin()` gives a function that hears the distance so far. A drag is no click. */
export function draggable(element, { begin, end, step }) {
  let dragged = false;
  element.addEventListener("pointerdown", (down) => {
    if (down.button) return;
    const move = begin();
    dragged = false;
    element.setPointerCapture(down.pointerId);
    element.onpointermove = ({ clientX, clientY }) => {
      const [x, y] = [clientX - down.clientX, clientY - down.clientY];
      dragged ||= Math.hypot(x, y) >= MIN_DRAG;
      if (dragged) move(x, y);
    };
    element.onpointerup = element.onpointercancel = () => {
      element.onpointermove = element.onpointerup = element.onpointercancel = null;
      if (dragged) end();
    };
  });
  element.addEventListener(
    "click",
    (event) => dragged && event.detail && event.stopImmediatePropagation(),
    true,
  );
  element.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    step(...ARROWS[event.key]);
  });
}
