const slider = document.getElementById("step");
const button = document.getElementById("play");
const frames = document.querySelectorAll(".frame");
const PLAY_MS = 8000;
let timer = null;

// An empty point is one that lies off the picture: the pen lifts there.
function draw(group, trail, step) {
  const points = trail.points.filter((_, at) => trail.steps[at] <= step);
  const dot = (point) => (point ? `M${point}h0` : "");
  const [line, dots, head] = group.children;
  line.setAttribute("d", points.map((point, at) => point && (points[at - 1] ? "L" : "M") + point).join(""));
  dots.setAttribute("d", trail.dots ? points.map(dot).join("") : "");
  head.setAttribute("d", dot(points.at(-1)));
}

function show() {
  const stop = slider.valueAsNumber;
  const step = data.stops[stop];
  const label = `step ${step.toLocaleString("en")} of ${data.stops.at(-1).toLocaleString("en")}`;
  document.getElementById("step-label").textContent = label;
  slider.setAttribute("aria-valuetext", label);
  document.querySelectorAll("#readouts span").forEach((span, run) => {
    span.textContent = data.readouts[run][stop];
  });
  data.trails.forEach((trails, figure) => {
    trails.forEach((trail, at) => draw(frames[figure].children[at], trail, step));
  });
}

function pause() {
  clearInterval(timer);
  timer = null;
  button.textContent = "Play";
}

function play() {
  if (slider.value === slider.max) slider.value = 0;
  show();
  button.textContent = "Pause";
  timer = setInterval(() => {
    slider.stepUp();
    show();
    if (slider.value === slider.max) pause();
  }, Math.min(500, PLAY_MS / data.stops.length));
}

button.addEventListener("click", () => (timer === null ? play() : pause()));
slider.addEventListener("input", () => {
  pause();
  show();
});
show();
