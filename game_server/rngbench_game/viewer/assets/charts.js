// The two plots. They are drawn in pixels, so that their text keeps its size on a narrow screen.

const MARGIN = { left: 36, right: 12, top: 16, bottom: 34 };

function plotArea(plot, xMax, yMax) {
  // A page in a hidden frame has no size.
  const width = Math.max(1, plot.clientWidth - MARGIN.left - MARGIN.right);
  const height = Math.max(1, plot.clientHeight - MARGIN.top - MARGIN.bottom);
  const x = (value) => MARGIN.left + (width * value) / xMax;
  const y = (value) => MARGIN.top + height * (1 - value / yMax);
  return {
    x,
    y,
    xValue: (pixel) => ((pixel - MARGIN.left) * xMax) / width,
    level: (value, text) => [
      svg("line", { class: "grid", x1: x(0), x2: x(xMax), y1: y(value), y2: y(value) }),
      svg("text", { class: "level", x: x(0) - 6, y: y(value) }, text),
    ],
    below: (value, line, text) => svg("text", { x: x(value), y: y(0) + 15 * line }, text),
  };
}

function roundTicks(max) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, max / 5)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => max / size <= 5);
  return Array.from({ length: Math.floor(max / step) + 1 }, (_, index) => index * step);
}

// Returns a function that moves the cursor to a response.
function plotProgress(plot, task, seek) {
  const progress = task.frames.map((frame) => frame.progress);
  const xMax = Math.max(progress.length, task.perfect.length, 2) - 1;
  const yMax = Math.max(1, ...progress, ...task.perfect);
  const { x, y, xValue, level, below } = plotArea(plot, xMax, yMax);
  const line = (name, values) =>
    svg("polyline", { class: name, points: values.map((value, at) => `${x(at)},${y(value)}`).join(" ") });
  const cursor = svg("line", { class: "cursor", y1: y(0), y2: y(yMax) });
  plot.replaceChildren(
    ...roundTicks(yMax).flatMap((tick) => level(tick, tick)),
    ...roundTicks(xMax).map((tick) => below(tick, 1, tick)),
    below(xMax / 2, 2, "responses"),
    line("perfect", task.perfect),
    line("policy", progress),
    ...task.lapses.map((at) => svg("circle", { class: "lapse", cx: x(at), cy: y(progress[at]), r: 3 })),
    cursor,
  );
  plot.onclick = (event) => seek(Math.round(xValue(event.clientX - plot.getBoundingClientRect().left)));
  return (at) => cursor.setAttribute("transform", `translate(${x(at)})`);
}

function plotRecall(plot, bins) {
  const { x, y, level, below } = plotArea(plot, bins.length || 1, 1);
  const bar = ({ oldest, chances, recalled }, index) => {
    const middle = index + 0.5;
    const ages = x(1) - x(0) < 56 ? `to ${oldest}` : `${(bins[index - 1]?.oldest ?? 0) + 1}–${oldest}`;
    const labels = [below(middle, 1, ages), below(middle, 2, `${recalled}/${chances}`)];
    if (!chances) return labels;
    const share = recalled / chances;
    const width = Math.min(56, 0.7 * (x(1) - x(0)));
    return [
      ...labels,
      svg("rect", { x: x(middle) - width / 2, width, y: y(share), height: y(0) - y(share), rx: 3 }),
      svg("text", { class: "value", x: x(middle), y: y(share) - 5 }, `${Math.round(100 * share)}%`),
    ];
  };
  plot.replaceChildren(...[0, 0.5, 1].flatMap((share) => level(share, `${100 * share}%`)), ...bins.flatMap(bar));
  if (!bins.length) plot.append(svg("text", { x: x(0.5), y: y(0.72) }, "It never had anything to recall."));
}
