// Where we are in the episode, and every way to move. It shows frames and knows no rule.

const HOLD_LAST_FRAME_MS = 1200;

class Player {
  constructor(story) {
    this.tasks = story.tasks;
    this.loops = story.autoplay;
    this.timer = null;
    for (const task of this.tasks) {
      task.lapses = task.frames.flatMap((frame, at) => (frame.forgot ? [at] : []));
      task.button = this.taskButton(task);
    }
    this.lapses = this.tasks.flatMap((task) => task.lapses.map((at) => ({ task, at })));
    byId("tasks").append(...this.tasks.map((task) => task.button));
  }

  get last() {
    return this.task.frames.length - 1;
  }

  taskButton(task) {
    const { id, result, lapses, interactions } = task;
    const length = interactions.length ? counted(interactions.length, "response") : "not played";
    const detail = lapses.length ? `forgot ${counted(lapses.length, "time")}` : length;
    const button = html("button", {}, html("span", {}, html("b", {}, id)), html("span", {}, detail));
    if (result) {
      button.title = `${result.metric}: ${result.score}`;
      button.lastChild.append(html("b", {}, result.score));
      button.appendChild(html("i", {})).style.setProperty("--share", `${100 * result.share}%`);
    }
    button.onclick = () => this.seek(0, task);
    return button;
  }

  // A move by the user, which stops playback.
  seek(at, task = this.task) {
    this.show(task, at);
    this.pause();
  }

  show(task, at) {
    if (task !== this.task) this.openTask(task);
    this.at = Math.max(0, Math.min(at, this.last));
    this.draw(task.frames[this.at]);
    this.moveCursor(this.at);
    showMoment(task, this.at);
    byId("scrub").value = this.at;
    const nth = this.lapses.findIndex((lapse) => this.compare(lapse) === 0) + 1;
    const total = this.lapses.length;
    byId("lapses").textContent = nth ? `Forgot: ${nth} of ${total}` : `Forgot ${counted(total, "time")}`;
    byId("previous-lapse").disabled = !this.lapseToward(-1);
    byId("next-lapse").disabled = !this.lapseToward(1);
  }

  openTask(task) {
    this.task = task;
    for (const other of this.tasks) other.button.setAttribute("aria-current", other === task);
    byId("tasks").scrollTo(task.button.offsetLeft - 40, task.button.offsetTop);
    const { shown, truth, draw } = drawGame(task.board);
    byId("shown").replaceChildren(shown);
    byId("truth").replaceChildren(truth);
    this.draw = draw;
    byId("scrub").max = this.last;
    byId("marks").replaceChildren(...task.frames.flatMap((frame, at) => this.timelineMark(frame, at)));
    listPairs(byId("metrics"), task.result ? [["task", task.id], ...task.result.metrics] : []);
    this.plot();
  }

  timelineMark({ forgot, tone, caption }, at) {
    if (!forgot && !tone) return [];
    const mark = html("i", { class: forgot ? "lapse" : tone, title: `${at}: ${forgot ?? caption}` });
    mark.style.left = `${(100 * at) / this.last}%`;
    mark.onclick = () => this.seek(at);
    return [mark];
  }

  plot() {
    this.moveCursor = plotProgress(byId("progress"), this.task, (at) => this.seek(at));
    this.moveCursor(this.at ?? 0);
  }

  // Negative if the moment is before this one, and positive if it is after.
  compare({ task, at }) {
    return this.tasks.indexOf(task) - this.tasks.indexOf(this.task) || at - this.at;
  }

  lapseToward(direction) {
    const beyond = this.lapses.filter((lapse) => Math.sign(this.compare(lapse)) === direction);
    return beyond.at(direction > 0 ? 0 : -1);
  }

  jumpToLapse(direction) {
    const lapse = this.lapseToward(direction);
    if (lapse) this.seek(lapse.at, lapse.task);
  }

  taskToward(direction) {
    return this.tasks.at((this.tasks.indexOf(this.task) + direction) % this.tasks.length);
  }

  toggle() {
    if (this.timer !== null) return this.pause();
    if (this.at === this.last) this.show(this.task, 0);
    this.play();
  }

  play() {
    const finished = this.at === this.last;
    if (finished && !this.loops) return this.pause();
    const advance = () => {
      if (finished) this.show(this.taskToward(1), 0);
      else this.show(this.task, this.at + 1);
      this.play();
    };
    this.setTimer(setTimeout(advance, finished ? HOLD_LAST_FRAME_MS : 1000 / byId("speed").value));
  }

  pause() {
    this.setTimer(null);
    this.onRest?.();
  }

  setTimer(timer) {
    clearTimeout(this.timer);
    this.timer = timer;
    byId("play").setAttribute("aria-pressed", timer !== null);
  }
}
