// Paints the frames of frames.py.

const LEGEND = { unseen: "never shown", seen: "shown before", up: "face up", pair: "a pair", missed: "the forgotten card" };
const CARD_STATES = { u: "unseen", s: "seen", g: "gone" };
const PITCH = 40;
const GUTTER = 16;

function drawGame(board) {
  const [shown, truth] = [cardTable(board), cardTable(board)];
  function draw({ scene: { marks, up, missed }, tone }) {
    board.faces.forEach((face, cell) => {
      let state = CARD_STATES[marks[cell]];
      if (up.includes(cell)) state = tone === "good" ? "pair" : "up";
      if (cell === missed) state = "missed";
      shown.paint(cell, state, state === "unseen" || state === "gone" ? "" : face);
      truth.paint(cell, state, face);
    });
  }
  return { shown: shown.picture, truth: truth.picture, draw };
}

function cardTable({ cols, names }) {
  const middle = (index) => GUTTER + PITCH * (index + 0.5);
  const size = (count) => GUTTER + PITCH * count;
  const picture = svg("svg", { class: "cards", viewBox: `0 0 ${size(cols)} ${size(names.length / cols)}` });
  const cards = names.map((name, cell) => {
    const [row, col] = [Math.floor(cell / cols), cell % cols];
    if (col === 0) picture.append(svg("text", { class: "axis", x: 6, y: middle(row) }, name[0]));
    if (row === 0) picture.append(svg("text", { class: "axis", x: middle(col), y: 7 }, name[1]));
    const shape = svg("rect", { x: -17.5, y: -17.5, width: 35, height: 35, rx: 6 });
    const place = { transform: `translate(${middle(col)} ${middle(row)})` };
    return picture.appendChild(svg("g", place, svg("title", {}, name), shape, svg("text", {})));
  });
  function paint(cell, state, face) {
    cards[cell].setAttribute("class", `card ${state}`);
    cards[cell].lastChild.textContent = face;
  }
  return { picture, paint };
}
