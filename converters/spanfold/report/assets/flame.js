// The call tree as a flame graph, laid out again at each zoom and resize so that labels fit.

const FLAME_ROW_PIXELS = 20;
const FLAME_LEVELS = 80;
const FLAME_FONT = '11px system-ui, sans-serif';
const PASSES_THROUGH = 0.9;
const ROLE_COLORS = new Map(Object.entries({
  operator: '#f6b26b', kernel: '#8fd0a0', device: '#8fd0a0', copy: '#e9d66b', runtime: '#ee9c94',
  function: '#c9d6e8', module: '#9dbfee', layer: '#9dbfee', annotation: '#cdb4e6', step: '#b3dde0',
  stage: '#e3d3b0',
}));
const [PLAIN, FOUND] = ['#dde1e7', '#f28cd3'];

// The root, then every other node.
function flameTree(flame, title) {
  const root = {name: title, children: []};
  const nodes = new Map();
  for (const node of rowsOf(flame)) {
    Object.assign(node, {parent: nodes.get(node.parent_id) ?? root, children: []});
    node.parent.children.push(node);
    nodes.set(node.id, node);
  }
  return [root, ...nodes.values()];
}

const passesThrough = (node) => node.role === 'function' && node.children[0]?.parent_share >= PASSES_THROUGH;

// Boxes as fractions of the width: `focus` and its ancestors in full, then what is below it.
function flameBoxes(focus, fold, narrowest) {
  const path = [focus];
  for (let node = focus.parent; node; node = node.parent) {
    if (!(fold && passesThrough(node))) path.push(node);
  }
  const above = path.slice(1, FLAME_LEVELS / 4).reverse();
  const boxes = above.map((node, level) => ({node, level, left: 0, width: 1}));
  const pending = [{node: focus, level: above.length, left: 0, width: 1}];
  let [hidden, squeezed] = [false, false];
  while (pending.length) {
    const each = pending.pop();
    const {node} = each;
    if (each.width < narrowest || each.level >= FLAME_LEVELS) {
      hidden ||= each.width > 0;
      continue;
    }
    const drawn = node === focus || !(fold && passesThrough(node));
    if (drawn) boxes.push(each);
    const parts = node.children.reduce((sum, child) => sum + child.total, 0);
    squeezed ||= parts > node.total * 1.001;
    let {left} = each;
    for (const child of node.children) {
      const width = each.width * child.total / (Math.max(parts, node.total ?? 0) || 1);
      pending.push({node: child, level: each.level + drawn, left, width});
      left += width;
    }
  }
  return {boxes, hidden, squeezed};
}

function flameFigures(node, unit) {
  const line = (label, text) => text && `${label} ${text}`;
  return [
    [line('total', amount(node.total, unit)), line('self', amount(node.self, unit)),
      line('calls', count(node.calls)), line('mean', amount(node.mean, unit))],
    [node.share != null && `${percent(node.share)} of all`,
      node.parent_share != null && `${percent(node.parent_share)} of its parent`],
  ].map((parts) => parts.filter(Boolean).join(' · '));
}

const ruler = Object.assign(document.createElement('canvas').getContext('2d'), {font: FLAME_FONT});

// The name and the amount, or else whichever fits. A stub says nothing, so no form of the name is cut.
function flameLabel(node, pixels, unit) {
  const fits = (text) => text.length < pixels && ruler.measureText(text).width + 8 <= pixels;
  const [forms, figure] = [formsOf(node.name), amount(node.total, unit)];
  const beside = forms.find((form) => fits(`${form}   ${figure}`));
  if (beside) return [span('', beside), ' ', span('figure', figure)];
  const alone = forms.find(fits);
  return alone ? span('', alone) : fits(`… ${figure}`) && span('', `… ${figure}`);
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

// The zoomed box's name and figures, and a table of what is drawn directly under it.
function flameDetails(focus, fold, unit, zoom) {
  const children = [];
  for (const pending = [...focus.children]; pending.length;) {
    const node = pending.pop();
    if (fold && passesThrough(node)) pending.push(...node.children);
    else children.push({...node, node, part: focus.total ? node.total / focus.total : null});
  }
  const inUnit = (value) => amount(value, unit);
  return [
    element('h3', {}, nameOf(focus.name, LONG)), note(flameFigures(focus, unit).filter(Boolean).join(' · ')),
    children.length > 0 && dataTable(children.sort((a, b) => b.total - a.total), [
      ['name', 'child'], ['total', 'total', inUnit], ['part', 'of this box', percent], ['self', 'self', inUnit],
      ['calls', 'calls', count], ['mean', 'mean', inUnit],
      ['node', '', (node) => element('button', {onclick: () => zoom(node)}, 'Zoom')],
    ]),
  ];
}

function highlightText(found, boxes, wanted) {
  if (!found.size) return `No name matches “${wanted}”.`;
  const drawn = boxes.filter(({node}) => found.has(node)).length;
  const where = drawn < found.size ? `, ${drawn ? count(drawn) : 'none'} drawn here` : '';
  return `${counted(found.size, 'box matches', 'boxes match')}${where}.`;
}

function flameCard(section, title) {
  const {unit} = section;
  const [root, ...nodes] = flameTree(section.flame, title);
  const roles = [...new Set(section.flame.columns.role)].filter((role) => ROLE_COLORS.has(role));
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

  const boxOf = (node) => boxes.find((each) => each.node === node);
  const list = () => fill(details, focus !== root && flameDetails(focus, fold.checked, unit, zoom));

  function zoom(node) {
    const from = focus;
    focus = node;
    draw();
    list();
    select(node === root && boxOf(from) || boxOf(node)).focus();
  }

  function draw() {
    const pixels = target.clientWidth || 1000;
    const [wanted, matches] = [search.value.trim(), matcher(search)];
    const found = new Set(wanted ? nodes.filter((node) => matches(node.name)) : []);
    const active = boxes.find((each) => each.button === document.activeElement)?.node;
    const laid = flameBoxes(focus, fold.checked, 1.5 / pixels);
    ({boxes} = laid);
    for (const each of boxes) {
      const {node, level, left, width} = each;
      const color = found.has(node) ? FOUND : ROLE_COLORS.get(node.role) ?? PLAIN;
      each.button = withTip(element('button', {
        style: `top: ${level * FLAME_ROW_PIXELS}px; left: ${100 * left}%; width: ${100 * width}%; background: ${color}`,
        onclick: () => zoom(node),
        onkeydown(event) {
          if (event.key.startsWith('Arrow')) event.preventDefault();
          const next = neighbour(boxes, each, event.key);
          if (next) select(next).focus();
        },
      }, flameLabel(node, width * pixels, unit)), () => [node.name, ...flameFigures(node, unit)]);
      each.button.setAttribute('aria-label', `${shortened(node.name, LONG)} ${amount(node.total, unit)}`.trim());
    }
    hideTip();
    fill(target, boxes.map((each) => each.button));
    target.style = `font: ${FLAME_FONT}; height: ${(largest(boxes.map((each) => each.level)) + 1) * FLAME_ROW_PIXELS}px`;
    const stop = select(boxOf(active) ?? boxOf(focus));
    if (active) stop.focus({preventScroll: true});
    reset.disabled = focus === root;
    matching.textContent = wanted && highlightText(found, boxes, wanted);
    remarks.textContent = [
      laid.hidden && 'Zoom in to see boxes that are too narrow or too deep to draw here.',
      laid.squeezed && 'Some children sum to more than their parent, and are drawn narrower to fit.',
      prunedText(section.flame.omitted, 'of the smallest nodes'),
    ].filter(Boolean).join(' ');
  }

  function onkeydown({key}) {
    const {level} = boxOf(focus);
    if (key === 'Escape' && level) zoom(boxes.find((each) => each.level === level - 1).node);
  }

  queueMicrotask(draw); // once the card is on the page, and has a width
  const origin = section.has_totals ? 'The source has totals, which have no start time. ' : '';
  return card('flame', 'Flame graph', [roles.includes('function') && foldLabel, search, reset],
    note(`${origin}This is not a timeline: widths are sums, largest first. `,
      'A click or Enter zooms in, Escape zooms out, and the arrow keys move.'),
    legend(roles.map((role) => [role, ROLE_COLORS.get(role)])), matching,
    element('div', {onkeydown}, box('flame', target), remarks, details));
}
