// Paints the frames of frames.py. One unit is one cell.

const LEGEND = { "visits-0": "never seen", "visits-1": "visited", "visits-4": "visited often", "visits-x": "a known dead end", route: "a shortest way" };
const WALLS = { N: "m0 0h1", S: "m0 1h1", W: "m0 0v1", E: "m1 0v1" };
const DEGREES = { E: 0, S: 90, W: 180, N: 270 };

function drawGame(board) {
  const [shown, truth] = [mazePicture(board, []), mazePicture(board, board.route)];
  function draw({ scene }) {
    shown.paint(scene, (cell) => scene.marks[cell] !== "0");
    truth.paint(scene, () => true);
  }
  return { shown: shown.picture, truth: truth.picture, draw };
}

function mazePicture({ size, walls, goal }, route) {
  const corner = (cell) => ({ x: cell % size, y: Math.floor(cell / size) });
  const points = (cells) => cells.map(([row, col]) => `${col + 0.5},${row + 0.5}`).join(" ");
  const floors = walls.map((_, cell) => svg("rect", { ...corner(cell), width: 1, height: 1 }));
  const outlines = walls.map((sides, cell) =>
    [...sides].map((side) => `M${corner(cell).x} ${corner(cell).y}${WALLS[side]}`).join(""),
  );
  const outline = svg("path", { class: "walls" });
  const trail = svg("polyline", { class: "trail" });
  const walker = svg("g", { class: "walker" }, svg("circle", { r: 0.36 }), svg("path", { d: "M.23 0-.15.19-.07 0-.15-.19z" }));
  const flag = svg("path", { class: "goal", d: `M${goal[1] + 0.3} ${goal[0] + 0.8}v-.6l.44.17-.44.17` });
  const picture = svg(
    "svg",
    { class: "maze", viewBox: `-.1 -.1 ${size + 0.2} ${size + 0.2}` },
    ...floors, svg("polyline", { class: "route", points: points(route) }), trail, outline, flag, walker,
  );
  function paint({ marks, cell: [row, col], facing, path }, isVisible) {
    floors.forEach((floor, cell) => floor.setAttribute("class", isVisible(cell) ? `lit visits-${marks[cell]}` : "visits-0"));
    outline.setAttribute("d", outlines.filter((_, cell) => isVisible(cell)).join(""));
    trail.setAttribute("points", points(path));
    walker.setAttribute("transform", `translate(${col + 0.5} ${row + 0.5}) rotate(${DEGREES[facing]})`);
  }
  return { picture, paint };
}
