"use strict";
// Users' words reach the page only as text nodes and attributes, never as markup.

function make(tag, attributes = {}, ...children) {
  const isDrawn = ["svg", "g", "image", "polygon", "line", "circle", "text"].includes(tag);
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** A row of buttons, of which one is pressed. Each choice is a name and perhaps an image. */
function picker(choices, pick) {
  const buttons = choices.map(([name, image], at) => {
    const face = image ? make("img", { src: image, alt: name, class: "pixels" }) : name;
    const button = make("button", { type: "button", title: name }, face);
    button.onclick = () => {
      buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
      pick(at);
    };
    return button;
  });
  queueMicrotask(() => buttons[0].click());
  return make("div", { class: "picker", role: "group", "aria-label": "Input" }, ...buttons);
}

/** A canvas, and a function that shows one cell of a sheet of sprites on it. */
function spriteView({ uri, columns, width, height }) {
  const canvas = make("canvas", { width, height, class: "pixels large", role: "img" });
  const sheet = make("img", { src: uri });
  let shown = 0;
  const show = (at) => {
    shown = at;
    const [x, y] = [(at % columns) * width, Math.floor(at / columns) * height];
    if (sheet.complete) canvas.getContext("2d").drawImage(sheet, x, y, width, height, 0, 0, width, height);
  };
  sheet.onload = () => show(shown);
  return [canvas, show];
}

/** An image with its parts, and a function that lights those of some wholes. */
function imageStage(tree) {
  const height = 100 * tree.aspect;
  const outlines = tree.outlines.map((corners) => corners.map(([x, y]) => [100 * x, height * y]));
  const centres = outlines.map((corners) => [0, 1].map((axis) => sum(corners.map((c) => c[axis])) / corners.length));
  const parts = outlines.map((corners) => make("polygon", { points: corners.join(" ") }));
  const bottom = centres.some(([, y]) => y > height) ? 1.13 * height : height;
  const branches = make("g");
  const svg = make(
    "svg",
    { viewBox: `-2 -2 104 ${bottom + 4}`, role: "img", "aria-label": `The parts of ${tree.name}` },
    make("image", { href: tree.image, width: 100, height, preserveAspectRatio: "none" }),
    ...parts,
    branches,
  );
  const branch = ({ colour, shares }) => {
    const strongest = [...shares.keys()].filter((at) => shares[at] > 0.25).sort((a, b) => shares[b] - shares[a]).slice(0, 12);
    if (!strongest.length) return [];
    const total = sum(strongest.map((at) => shares[at]));
    const [cx, middle] = [0, 1].map((axis) => sum(strongest.map((at) => shares[at] * centres[at][axis])) / total);
    const cy = middle > height ? 0.85 * height : middle;
    const line = (at) => make("line", { x1: cx, y1: cy, x2: centres[at][0], y2: centres[at][1], stroke: colour, "stroke-width": 0.8 * shares[at] });
    return [...strongest.map(line), make("circle", { cx, cy, r: 2.2, fill: colour })];
  };
  return [svg, parts, (lit) => branches.replaceChildren(...lit.flatMap(branch))];
}

function textStage(tree) {
  const parts = tree.pieces.map((piece) => make("span", {}, piece));
  return [make("p", { class: "phrases", dir: "auto" }, ...parts), parts, () => {}];
}

function showTree(tree, place) {
  const [stage, parts, drawBranches] = tree.image ? imageStage(tree) : textStage(tree);
  const rounds = tree.support.length;
  const slider = make("input", { type: "range", min: 1, max: rounds, value: rounds });
  const round = make("output");
  const present = [...tree.wholes.keys()].filter((at) => at === 0 || tree.wholes[at].presence >= 0.5);
  let pinned = null;
  let pointed = null;

  function light() {
    const support = tree.support[slider.value - 1];
    const chosen = pointed ?? pinned;
    const indices = chosen === null ? present : [chosen];
    // One scale for all iterations, so that stepping through them shows support growing.
    const most = Math.max(1e-9, ...tree.support.flatMap((each) => indices.map((at) => Math.max(...each[at]))));
    const lit = indices.map((at) => ({ colour: tree.wholes[at].colour, shares: support[at].map((s) => s / most) }));
    parts.forEach((part, at) => {
      const owner = lit.reduce((a, b) => (b.shares[at] > a.shares[at] ? b : a));
      part.style.setProperty("--colour", owner.colour);
      part.style.setProperty("--share", owner.shares[at].toFixed(3));
    });
    drawBranches(lit);
    const total = sum(support.map(sum)) || 1;
    buttons.forEach((button, at) => {
      button.setAttribute("aria-pressed", at === pinned);
      button.lastChild.textContent = `${Math.round((100 * sum(support[at])) / total)}%`;
      button.style.setProperty("--share", sum(support[at]) / total);
    });
    round.textContent = `${slider.value} of ${rounds}`;
  }

  const buttons = tree.wholes.map((whole, at) => {
    const cells = [whole.name, whole.presence.toFixed(2), ""].map((text) => make("span", {}, text));
    const button = make("button", { type: "button" }, ...cells);
    button.style.setProperty("--colour", whole.colour);
    button.onpointerenter = button.onfocus = () => ((pointed = at), light());
    button.onpointerleave = button.onblur = () => ((pointed = null), light());
    button.onclick = () => ((pinned = pinned === at ? null : at), light());
    return button;
  });
  slider.oninput = light;
  const heads = make("div", { class: "faint" }, ...["whole", "presence", "support"].map((t) => make("span", {}, t)));
  const stepper = rounds > 1 ? [make("label", {}, "Routing iteration", slider, round)] : [];
  const figure = make("figure", { class: "stage" }, stage, make("figcaption", {}, tree.name));
  place.replaceChildren(figure, make("div", { class: "wholes" }, heads, ...buttons, ...stepper));
  light();
}

function Trees(root, trees) {
  const place = make("div", { class: "beside" });
  const name = (tree) => (tree.pieces ? tree.pieces.join("").slice(0, 28) : tree.name);
  root.append(picker(trees.map((tree) => [name(tree), tree.image]), (at) => showTree(trees[at], place)), place);
}

function Dials(root, { names, inputs, dials, amounts, sprites }) {
  const [canvas, show] = spriteView(sprites);
  const caption = make("figcaption", { "aria-live": "polite" });
  const rest = (amounts.length - 1) / 2;
  let item = 0;
  const sliders = Array.from({ length: dials }, () => make("input", { type: "range", min: 0, max: amounts.length - 1 }));
  const turn = (dial, step) => {
    sliders.forEach((slider, at) => (slider.value = at === dial ? step : rest));
    show((item * dials + dial) * amounts.length + step);
    caption.textContent = step === rest ? names[item] : `${names[item]}, with ${amounts[step]} on dimension ${dial}`;
  };
  sliders.forEach((slider, at) => (slider.oninput = () => turn(at, Number(slider.value))));
  root.append(
    picker(names.map((name, at) => [name, inputs[at]]), (at) => ((item = at), turn(0, rest))),
    make(
      "div",
      { class: "beside" },
      make("figure", {}, canvas, caption),
      make("div", { class: "dials" }, ...sliders.map((slider, at) => make("label", {}, String(at), slider))),
    ),
  );
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function onArrows(node, move) {
  node.tabIndex = 0;
  node.onkeydown = (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    move(...ARROWS[event.key]);
  };
}

function Scatter(root, { items, sprites }) {
  const map = root.querySelector("svg");
  const dots = [...map.querySelectorAll("circle")];
  const places = dots.map((dot) => [dot.cx.baseVal.value, dot.cy.baseVal.value]);
  const ring = map.appendChild(make("circle", { r: 1.8, class: "ring" }));
  const [canvas, show] = sprites ? spriteView(sprites) : ["", () => {}];
  const caption = make("figcaption", { "aria-live": "polite", dir: "auto" });
  let picked = 0;
  const pickNearest = ([x, y], allowed = () => true) => {
    const distances = places.map(([a, b]) => (allowed(a - x, b - y) ? Math.hypot(a - x, b - y) : Infinity));
    if (Math.min(...distances) < Infinity) picked = distances.indexOf(Math.min(...distances));
    ring.setAttribute("cx", places[picked][0]);
    ring.setAttribute("cy", places[picked][1]);
    caption.replaceChildren(make("b", {}, dots[picked].textContent), make("br"), items[picked] ?? "");
    show(picked);
  };
  map.onclick = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
    pickNearest([x, y]);
  };
  onArrows(map, (dx, dy) => pickNearest(places[picked], (x, y) => x * dx + y * dy > Math.abs(x * dy + y * dx)));
  root.append(make("figure", { class: "picked" }, canvas, caption));
  pickNearest(places[0]);
}

function Clouds(root, clouds) {
  const side = 640;
  const canvas = make("canvas", { width: side, height: side, class: "cloud", role: "img", "aria-label": "A point cloud" });
  let [cloud, turn, tilt] = [clouds[0], 0.6, 0.4];
  const draw = (right = 0, down = 0) => {
    turn += right;
    tilt = Math.max(-1.57, Math.min(1.57, tilt + down));
    const seen = cloud.points.map(([x, y, z], at) => {
      const away = x * Math.sin(turn) + y * Math.cos(turn);
      const across = x * Math.cos(turn) - y * Math.sin(turn);
      return [across, z * Math.cos(tilt) + away * Math.sin(tilt), away * Math.cos(tilt) - z * Math.sin(tilt), at];
    });
    const pen = canvas.getContext("2d");
    pen.clearRect(0, 0, side, side);
    for (const [x, y, depth, at] of seen.sort((a, b) => b[2] - a[2])) {
      pen.globalAlpha = Math.min(1, Math.max(0.2, 0.7 - 0.4 * depth));
      pen.fillStyle = cloud.colours[cloud.groups[at]];
      pen.beginPath();
      pen.arc(side * (0.5 + 0.48 * x), side * (0.5 - 0.48 * y), 4, 0, 2 * Math.PI);
      pen.fill();
    }
  };
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => event.buttons && draw(event.movementX / 100, event.movementY / 100);
  onArrows(canvas, (dx, dy) => draw(0.15 * dx, 0.15 * dy));
  root.append(picker(clouds.map(({ name }) => [name]), (at) => ((cloud = clouds[at]), draw())), canvas);
}

for (const root of document.querySelectorAll("[data-explore]")) {
  const data = JSON.parse(root.querySelector("script").textContent);
  ({ Trees, Dials, Scatter, Clouds })[root.dataset.explore](root, data);
}
