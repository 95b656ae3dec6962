// The widget's one script tag. The daemon lets only the allowed origins import the rest.
{
  const { src, dataset } = document.currentScript;
  import(new URL("/web/widget/shell.js", src)).then(
    ({ mount }) => mount(new URL(src).origin, dataset),
    () => console.warn(`Reactor's widget needs ${location.origin} in the daemon's allowed_origins setting.`),
  );
}
