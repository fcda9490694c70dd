// The flat pictures. Plotly draws what stands still. What moves at every frame is on an SVG layer over it,
// because Plotly would trace all the contours again for each change.

import { byId, element } from "./dom.js";

export const INK = "#1c2430", GREY = "#6b7480";
export const FONT = { family: "system-ui, sans-serif", size: 12, color: INK };
export const ARROWS = { gradient: INK, velocity: "#5d3a9b", squares: "#8a6d00" };
const ARROW_LENGTH = 52; // pixels, for what isn't a distance on the map
const FARTHEST = 1e5; // pixels: browsers misdraw lines to points much farther off
const MOST_DOTS = 200;

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const stroke = (d, colour, width, others = {}) => shape("path", { d, stroke: colour, "stroke-width": width, ...others });
const dot = ([cx, cy], fill, r, edge = "#fff") => shape("circle", { cx, cy, r, fill, stroke: edge, "stroke-width": 1.5 });
const line = (points) => (points.length ? `M${points.join("L")}` : "");

/** An arrow along (dx, dy) in pixels, with a white edge that lifts it off the contours. */
function arrow([x, y], [dx, dy], colour, name, length = Math.hypot(dx, dy)) {
  if (!(Math.hypot(dx, dy) > 0 && length > 3)) return [];
  const angle = Math.atan2(dy, dx);
  const along = (from, turn, far) => [from[0] + far * Math.cos(angle + turn), from[1] + far * Math.sin(angle + turn)];
  const tip = along([x, y], 0, Math.min(length, FARTHEST)), barb = -Math.min(9, length / 2);
  const d = line([[x, y], tip]) + line([along(tip, 0.45, barb), tip, along(tip, -0.45, barb)]);
  return [stroke(d, "#fff", 4.5), stroke(d, colour, 2, { "data-arrow": name })];
}

/** The pixels that a vertical axis needs. Its margin is set here, since the layer must know where the axes lie. */
function roomForTicks([low, high]) {
  const size = Math.max(-low, high), hasExponent = size >= 1e4 || high - low < 0.1;
  return 58 + 22 * hasExponent + 7 * Math.floor(Math.max(0, Math.log10(size / (high - low))));
}

class Picture {
  constructor(id) {
    this.holder = byId(id);
    this.margin = { r: 10, t: 10, b: 38, autoexpand: false };
    this.holder.append((this.plot = element("div")), (this.layer = shape("svg", { class: "layer" })));
  }

  /** Have Plotly draw `traces`, on axes that each have a title and a range. */
  draw(traces, axes) {
    const { l, r, t, b } = this.margin, { clientWidth: width, clientHeight: height } = this.holder;
    const [xaxis, yaxis] = axes.map(({ title, ...others }) => ({
      title: { text: title, standoff: 4 }, zeroline: false, gridcolor: "#eceff2", linecolor: "#b8bfc8",
      exponentformat: "e", minorloglabels: "complete", nticks: 7, ...others,
    }));
    const layout = { width, height, margin: this.margin, font: FONT, showlegend: false, xaxis, yaxis };
    Plotly.react(this.plot, traces, layout, { staticPlot: true, typesetMath: false });
    this.axes = axes;
    this.size = [width - l - r, height - t - b];
    this.layer.style.cssText = `left: ${l}px; top: ${t}px; width: ${this.size[0]}px; height: ${this.size[1]}px`;
  }

  pixel(...place) {
    const [across, up] = this.axes.map(({ type, range: [low, high] }, side) =>
      ((type === "log" ? Math.log10(place[side]) : place[side]) - low) / (high - low));
    return [across * this.size[0], (1 - up) * this.size[1]].map((at) =>
      Math.round(10 * Math.max(-FARTHEST, Math.min(FARTHEST, at))) / 10);
  }

  pixels(xs, ys, count = xs.length) {
    return Array.from(xs.slice(0, count), (x, at) => this.pixel(x, ys[at])).filter(([x, y]) => !Number.isNaN(x + y));
  }
}

export class ContourMap extends Picture {
  constructor() {
    super("map");
  }

  showGround(ground) {
    const { size, ranges, levels, ticks } = (this.ground = ground);
    const [dx, dy] = ranges.map(([low, high]) => (high - low) / (size - 1));
    const common = { x0: ranges[0][0], dx };
    const trace = ground.sides === 1 ? { ...common, y: ground.heights[0], line: { color: GREY } } : {
      ...common, y0: ranges[1][0], dy, type: "contour", z: ground.ranks, colorscale: ground.colours, connectgaps: false,
      contours: { start: 1, end: levels - 1, size: 1 }, line: { color: "#6b748088", width: 0.5 },
      colorbar: { tickvals: ticks.at, ticktext: ticks.text, thickness: 8, x: 1, xpad: 4, ypad: 0, outlinewidth: 0, tickfont: { size: 11 } },
    };
    this.margin.l = roomForTicks(ranges[1]);
    this.margin.r = ground.sides === 1 ? 10 : 22 + 7 * Math.max(...ticks.text.map((text) => text.length));
    this.draw([trace], ranges.map((range, side) => ({ range, title: ground.labels[side] })));
  }

  /** The place under a click, or null outside the axes. */
  placeOf({ clientX, clientY }) {
    const { left, bottom, width, height } = this.layer.getBoundingClientRect();
    const shares = [(clientX - left) / width, (bottom - clientY) / height];
    if (!shares.every((share) => share >= 0 && share <= 1)) return null;
    return this.axes.map(({ range: [low, high] }, side) => low + shares[side] * (high - low));
  }

  showRuns(runs) {
    this.paths = runs.map((run) => this.pixels(...run.places, run.drawn));
  }

  showStep(runs, records, chosen) {
    const lines = [], heads = [];
    runs.forEach((run, at) => {
      const path = this.paths[at], travelled = path.slice(0, records[at] + 1);
      lines.push(
        stroke(line(path), run.colour, 1, { opacity: 0.35 }),
        stroke(line(travelled), run.colour, at === chosen ? 2.2 : 1.5, { class: "path" }),
        stroke(travelled.slice(0, MOST_DOTS).map((point) => `M${point}h0`).join(""), run.colour, 4),
      );
      if (path[records[at]]) heads.push(dot(path[records[at]], run.colour, 5.5));
    });
    const start = this.paths[0]?.length ? [dot(this.paths[0][0], "#fff", 5, INK)] : [];
    this.layer.replaceChildren(...lines, ...start, ...heads, ...this.arrows(runs[chosen], records[chosen]));
  }

  /** The chosen step's vectors, from where it began. Only the move is a distance, so only it is to scale. */
  arrows(run, record) {
    if (!run?.working || !record || record >= run.drawn) return [];
    const flat = this.ground.sides === 1;
    const vector = (name) => [0, 1].map((side) => (side && flat ? 0 : run.working.vectors[name][side][record]));
    const from = (name) => this.pixel(vector(name)[0], flat ? run.loss[record - 1] : vector(name)[1]);
    const inPixels = (move) => this.axes.map(({ range: [low, high] }, side) =>
      ((side ? -1 : 1) * move[side] * this.size[side]) / (high - low));
    const roots = vector("squares").map(Math.sqrt), unit = (0.7 * ARROW_LENGTH) / Math.max(...roots);
    return [
      ...arrow(from("old_x"), [unit * roots[0], 0], ARROWS.squares, "squares"),
      ...arrow(from("old_x"), [0, -unit * roots[1]], ARROWS.squares, "squares"),
      ...arrow(from("probe"), inPixels(vector("gradient")), ARROWS.gradient, "gradient", ARROW_LENGTH),
      ...arrow(from("old_x"), inPixels(vector("velocity")), ARROWS.velocity, "velocity", 0.85 * ARROW_LENGTH),
      ...arrow(from("old_x"), inPixels(vector("move")), run.colour, "move"),
    ];
  }
}

export class LossCurve extends Picture {
  static LONGEST_LINEAR = 1000; // steps; on a longer axis the early ones would vanish
  static FEW_DECADES = 3;

  constructor() {
    super("loss");
  }

  showRuns(runs, { log, range }, lastStep) {
    const steps = lastStep > LossCurve.LONGEST_LINEAR ? { type: "log", range: [0, Math.log10(lastStep)], dtick: 1 }
      : { type: "linear", range: [0, lastStep || 1] };
    this.margin.l = log ? 66 : roomForTicks(range);
    const ticks = log && range[1] - range[0] < LossCurve.FEW_DECADES ? { dtick: "D2" } : {}; // at 1, 2 and 5
    const axes = [{ title: "step", ...steps, exponentformat: "none" }, { title: "loss", type: log ? "log" : "linear", range, ...ticks }];
    const frame = JSON.stringify([axes, this.holder.clientWidth, this.holder.clientHeight]);
    if (frame !== this.frame) this.draw([], axes);
    this.frame = frame;
    this.curves = runs.map((run) => stroke(line(this.pixels(run.step, run.loss)), run.colour, 1.7));
  }

  showStep(runs, records, step) {
    const [x] = this.pixel(step, 1);
    const heads = runs.flatMap((run, at) =>
      this.pixels([run.step[records[at]]], [run.loss[records[at]]]).map((point) => dot(point, run.colour, 4.5)));
    this.layer.replaceChildren(...this.curves, stroke(`M${x},0V${this.size[1]}`, GREY, 1, { class: "cursor" }), ...heads);
  }
}

export class FittedCurve extends Picture {
  constructor() {
    super("fit");
  }

  showGround({ data }) {
    this.holder.parentElement.hidden = !(this.data = data);
    if (!data) return;
    this.margin.l = roomForTicks(data.ranges[1]);
    const marker = { color: INK, opacity: 0.6, size: data.x.length > 100 ? 4 : 7 };
    const axes = data.ranges.map((range, side) => ({ range, title: data.labels[side] }));
    this.draw([{ x: data.x, y: data.y, mode: "markers", marker }], axes);
  }

  showStep(runs, records) {
    if (!this.data) return;
    this.layer.replaceChildren(...runs.map((run, at) =>
      stroke(line(this.pixels(this.data.along, run.curves[records[at]])), run.colour, 2)));
  }
}
