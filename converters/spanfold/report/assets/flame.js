// The call tree as a flame graph, laid out again at each zoom and resize so that labels fit.

const FLAME_ROW_PIXELS = 20;
const FLAME_LEVELS = 80;
// A narrower box could not say what it is, so such siblings are gathered in one, of at least the second width.
const [NAMED_PIXELS, REST_PIXELS] = [54, 16];
const FLAME_FONT = '11px system-ui, sans-serif';
const PASSES_THROUGH = 0.9;
const ROLE_COLORS = new Map(Object.entries({
  operator: '#f6b26b', kernel: '#8fd0a0', device: '#8fd0a0', copy: '#e9d66b', runtime: '#ee9c94',
  function: '#c9d6e8', module: '#9dbfee', layer: '#9dbfee', annotation: '#cdb4e6', step: '#b3dde0',
  stage: '#e3d3b0',
}));
const [PLAIN, FOUND] = ['#dde1e7', '#f28cd3'];

// The root, then every other node.
function flameTree({flame, title}) {
  const root = {name: title, text: {}, children: []};
  const nodes = new Map();
  for (const node of rowsOf(flame)) {
    Object.assign(node, {parent: nodes.get(node.parent_id) ?? root, children: []});
    node.parent.children.push(node);
    nodes.set(node.id, node);
  }
  return [root, ...nodes.values()];
}

const passesThrough = (node) => node.role === 'function' && node.children[0]?.parent_share >= PASSES_THROUGH;

// What is drawn directly under `node`, largest first. A folded frame gives way to its children.
function childrenOf(node, fold) {
  const found = [];
  for (const pending = [...node.children].reverse(); pending.length;) {
    const child = pending.pop();
    if (fold && passesThrough(child)) pending.push(...child.children);
    else found.push(child);
  }
  return found.sort((a, b) => b.total - a.total);
}

// The boxes under one box, in pixels. The last may be a `rest`, which stands for the narrow ones.
function boxesUnder({node, level, left, width}, fold) {
  const children = childrenOf(node, fold);
  const scale = width / (Math.max(sum(children.map((child) => child.total)), node.total ?? 0) || 1);
  const wide = children.filter((child) => child.total * scale >= NAMED_PIXELS);
  const narrow = children.slice(wide.length);
  const restWidth = narrow.length && Math.max(scale * sum(narrow.map((child) => child.total)), REST_PIXELS);
  const fitted = Math.min(scale, (width - restWidth) / sum(wide.map((child) => child.total)));
  const boxes = wide.map((child) => ({node: child, width: child.total * fitted}));
  if (narrow.length) {
    const name = counted(narrow.length, 'smaller entry', 'smaller entries');
    boxes.push({node: {name, text: {}, children: narrow, parent: node, rest: true}, width: restWidth});
  }
  let next = left;
  for (const each of boxes) {
    Object.assign(each, {level: level + 1, left: next});
    next += each.width;
  }
  return boxes;
}

// `focus` and its ancestors in full, then what is below it.
function flameBoxes(focus, fold, width) {
  const path = [focus];
  for (let node = focus.parent; node; node = node.parent) {
    if (!(fold && passesThrough(node))) path.push(node);
  }
  const boxes = path.slice(0, FLAME_LEVELS / 4).reverse().map((node, level) => ({node, level, left: 0, width}));
  for (let at = boxes.length - 1; at < boxes.length; at += 1) {
    const {node, level} = boxes[at];
    if ((node === focus || !node.rest) && level + 1 < FLAME_LEVELS) boxes.push(...boxesUnder(boxes[at], fold));
  }
  return boxes;
}

const ruler = Object.assign(document.createElement('canvas').getContext('2d'), {font: FLAME_FONT});

// The name and the amount, or else the name. One that is still too long loses its namespace, and then its middle.
function flameLabel({name, text, rest, children}, pixels) {
  const fits = (label) => label.length < pixels && ruler.measureText(label).width + 8 <= pixels;
  if (rest) return span('', [name, `+${count(children.length)}`].find(fits) ?? '+');
  const forms = FORMS.get(name)?.slice(LONG) ?? [name];
  const beside = text.total && forms.find((form) => fits(`${form}   ${text.total}`));
  if (beside) return [span('', beside), ' ', span('figure', text.total)];
  if (forms.some(fits)) return span('', forms.find(fits));
  const letters = [...shortened(name, SHORT).replace(/^(?:…|void |nn\.Module: |\w+::)+(?=.)/, '')];
  const cuts = letters.map((_, at) => letters.length - at).map((kept) => (kept === letters.length ? letters
    : [...letters.slice(0, Math.ceil(kept / 2)), '…', ...letters.slice(letters.length - Math.floor(kept / 2))]));
  return span('', cuts.map((each) => each.join('').replace(/…+/, '…')).find(fits) ?? '…');
}

// The box that an arrow key leads to.
function neighbour(boxes, from, key) {
  const row = (step) => boxes.filter((each) => each.level === from.level + step).sort((a, b) => a.left - b.left);
  const middle = (each) => each.left + each.width / 2;
  const holds = (outer, inner) => outer.left <= middle(inner) && middle(inner) <= outer.left + outer.width;
  return {
    ArrowLeft: () => row(0).findLast((each) => each.left < from.left),
    ArrowRight: () => row(0).find((each) => each.left > from.left),
    ArrowUp: () => row(-1).find((each) => holds(each, from)),
    ArrowDown: () => row(1).find((each) => holds(from, each)),
  }[key]?.();
}

// The zoomed box's name and figures, and a table of all that is directly under it.
function flameDetails(focus, fold, columns, zoom) {
  const children = childrenOf(focus, fold);
  const extra = (node) => element('button', {onclick: () => zoom(node)}, 'Zoom');
  return [
    element('h3', {}, nameOf(focus.name, LONG)), note(figuresOf(columns.slice(1), focus)),
    // The parent of a folded frame's child is not the box above it.
    children.length > 0 && dataTable(columns.filter(({key}) => key !== 'parent_share'), children, {extra}),
  ];
}

function highlightText(found, boxes, wanted) {
  if (!found.size) return `No name matches “${wanted}”.`;
  const drawn = boxes.filter(({node}) => found.has(node)).length;
  const where = drawn < found.size ? `, ${drawn ? count(drawn) : 'none'} drawn here` : '';
  return `${counted(found.size, 'box matches', 'boxes match')}${where}.`;
}

function flameCard(section) {
  const {columns, values, omitted} = section.flame;
  const [root, ...nodes] = flameTree(section);
  const roles = [...new Set(values.role)].filter((role) => ROLE_COLORS.has(role));
  let [focus, boxes] = [root, []];
  const search = Object.assign(searchBox('Highlight'), {oninput: draw});
  const [fold, foldLabel] = checkbox('Fold pass-through Python frames', true, () => {
    draw();
    list();
  });
  const reset = element('button', {onclick: () => zoom(root)}, 'Reset zoom');
  const [remarks, matching, details] = [note(), withRole('status', note()), box('children')];
  const target = Object.assign(box('boxes'), {redraw: draw});

  // One box at a time is a stop for the Tab key.
  function select(chosen) {
    for (const each of boxes) each.button.tabIndex = each === chosen ? 0 : -1;
    return chosen.button;
  }

  // A `rest` is made anew at each layout.
  const boxOf = (wanted) => boxes.find(({node}) => node === wanted)
    ?? boxes.find(({node}) => node.rest && wanted?.rest && node.parent === wanted.parent);
  const list = () => fill(details, flameDetails(focus, fold.checked, columns, zoom));

  function zoom(node) {
    const from = focus;
    focus = node;
    draw();
    list();
    select(node === root && boxOf(from) || boxOf(node)).focus();
  }

  function button(each, pixels, isFound) {
    const {node, level, left, width} = each;
    const color = isFound ? FOUND : ROLE_COLORS.get(node.role) ?? PLAIN;
    const made = element('button', {
      className: node.rest ? 'rest' : '',
      ariaLabel: `${shortened(node.name, LONG)} ${node.text.total ?? ''}`.trim(),
      style: `top: ${level * FLAME_ROW_PIXELS}px; left: ${100 * left / pixels}%; width: ${100 * width / pixels}%;
        background: ${color}`,
      onclick: () => zoom(node),
      onkeydown(event) {
        if (event.key.startsWith('Arrow')) event.preventDefault();
        const next = neighbour(boxes, each, event.key);
        if (next) select(next).focus();
      },
    }, flameLabel(node, width));
    const members = () => node.children.slice(0, 5).map(({name, text}) => `${shortened(name, MEDIUM)} ${text.total}`);
    return withTip(made, () => [node.name, ...node.rest ? members() : [figuresOf(columns.slice(1), node)]]);
  }

  function draw() {
    const pixels = target.clientWidth || 1000;
    const [wanted, matches] = [search.value.trim(), matcher(search)];
    const found = new Set(wanted ? nodes.filter((node) => matches(node.name)) : []);
    const leading = new Set(found); // to a match
    for (const node of leading) if (node.parent) leading.add(node.parent);
    const isFound = (node) => found.has(node) || (node.rest && node.children.some((child) => leading.has(child)));
    const active = boxes.find((each) => each.button === document.activeElement)?.node;
    boxes = flameBoxes(focus, fold.checked, pixels);
    for (const each of boxes) each.button = button(each, pixels, isFound(each.node));
    hideTip();
    fill(target, boxes.map((each) => each.button));
    const levels = largest(boxes.map((each) => each.level)) + 1;
    target.style = `font: ${FLAME_FONT}; height: ${levels * FLAME_ROW_PIXELS}px`;
    const stop = select(boxOf(active) ?? boxOf(focus));
    if (active) stop.focus({preventScroll: true});
    reset.disabled = focus === root;
    matching.textContent = wanted && highlightText(found, boxes, wanted);
    remarks.textContent = [
      boxes.some(({node}) => node.rest) && 'A box marked + or “smaller entries” gathers those too narrow to name: zoom in on it.',
      levels === FLAME_LEVELS && 'Zoom in to see deeper.',
      boxes.some(({node}) => sum(node.children.map((child) => child.total)) > node.total * 1.001)
        && 'Some children sum to more than their parent, and are drawn narrower to fit.',
      prunedText(omitted, 'of the smallest nodes'),
    ].filter(Boolean).join(' ');
  }

  function onkeydown({key}) {
    const {level} = boxOf(focus);
    if (key === 'Escape' && level) zoom(boxes.find((each) => each.level === level - 1).node);
  }

  list();
  queueMicrotask(draw); // once the card is on the page, and has a width
  const origin = section.has_totals ? 'The source has totals, which have no start time. ' : '';
  return card('flame', 'Flame graph', [roles.includes('function') && foldLabel, search, reset],
    note(`${origin}This is not a timeline: widths are sums, largest first. `,
      'A click or Enter zooms in, Escape zooms out, and the arrow keys move.'),
    legend(roles.map((role) => [role, ROLE_COLORS.get(role)])), matching,
    element('div', {onkeydown}, element('div', {className: 'flame', tabIndex: -1}, target), remarks, details));
}
