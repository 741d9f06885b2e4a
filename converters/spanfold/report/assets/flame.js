// The call tree as a flame graph: Plotly bars, laid out again at each zoom so that labels fit.

const FLAME_ROW_PIXELS = 20;
const FLAME_LEVELS = 80;
const CHARACTER_PIXELS = 6.8;
const PASSES_THROUGH = 0.9;
const ROLE_COLORS = new Map(Object.entries({
  operator: '#f6b26b', kernel: '#8fd0a0', device: '#8fd0a0', copy: '#e9d66b', runtime: '#ee9c94',
  function: '#c9d6e8', module: '#9dbfee', layer: '#9dbfee', annotation: '#cdb4e6', step: '#b3dde0',
  stage: '#f6c992',
}));
const [PLAIN, FOUND] = ['#dde1e7', '#f28cd3'];

function flameTree(flame, title) {
  const root = {name: title, children: []};
  const nodes = new Map();
  for (const node of rowsOf(flame)) {
    Object.assign(node, {parent: nodes.get(node.parent_id) ?? root, children: []});
    node.parent.children.push(node);
    nodes.set(node.id, node);
  }
  return root;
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

function flameTooltip(node, unit) {
  if (!node.parent) return tooltip(node.name);
  const line = (label, text) => text && `${label} ${text}`;
  return tooltip(node.name, ...[
    [line('total', amount(node.total, unit)), line('self', amount(node.self, unit)),
      line('calls', count(node.calls)), line('mean', amount(node.mean, unit))],
    [node.share != null && `${percent(node.share)} of all`,
      node.parent_share != null && `${percent(node.parent_share)} of its parent`],
  ].map((parts) => parts.filter(Boolean).join(' · ')));
}

function flameCard(section, title) {
  const root = flameTree(section.flame, title);
  const roles = [...new Set(section.flame.columns.role)].filter((role) => ROLE_COLORS.has(role));
  let [focus, boxes] = [root, []];
  const search = searchBox('Highlight', () => draw());
  const [fold, foldLabel] = checkbox('Fold pass-through Python frames', true, () => draw());
  const reset = element('button', {onclick: () => zoom(root)}, 'Reset zoom');
  const remarks = note();
  const target = chart(async () => {
    await draw();
    target.on?.('plotly_click', ({points: [point]}) => zoom(boxes[point.pointNumber].node));
  });

  function zoom(node) {
    focus = node;
    draw();
  }

  function draw() {
    const pixels = target.clientWidth || 1000;
    const wanted = search.value.trim().toLowerCase();
    const laid = flameBoxes(focus, fold.checked, 1.5 / pixels);
    ({boxes} = laid);
    reset.disabled = focus === root;
    remarks.textContent = [
      laid.hidden && 'Zoom in to see boxes that are too narrow or too deep to draw here.',
      laid.squeezed && 'Some children sum to more than their parent, and are drawn narrower to fit.',
      prunedText(section.flame.omitted, 'of the smallest nodes'),
    ].filter(Boolean).join(' ');
    const label = ({node, width}) => {
      const length = Math.floor((width * pixels - 8) / CHARACTER_PIXELS);
      const full = `${node.name}  ${amount(node.total, section.unit)}`.trim();
      return length < 4 ? '' : inert(full.length <= length ? full : shorten(node.name, length));
    };
    const color = ({node}) =>
      (wanted && node.name.toLowerCase().includes(wanted) ? FOUND : ROLE_COLORS.get(node.role) ?? PLAIN);
    // A tooltip needs a few rows of room.
    const levels = boxes.reduce((most, each) => Math.max(most, each.level + 1), 4);
    return plot(target, {
      type: 'bar', orientation: 'h', width: 1,
      base: boxes.map((each) => each.left), x: boxes.map((each) => each.width), y: boxes.map((each) => each.level),
      marker: {color: boxes.map(color), line: {color: '#fff', width: 0.6}},
      text: boxes.map(label), textposition: 'inside', insidetextanchor: 'start', textangle: 0,
      constraintext: 'none', textfont: {size: 11, color: '#1c2430'},
      hovertext: boxes.map(({node}) => flameTooltip(node, section.unit)),
    }, {
      height: levels * FLAME_ROW_PIXELS, margin: {l: 0, r: 0, t: 0, b: 0}, barmode: 'overlay', hoverdistance: 1,
      xaxis: {range: [0, 1], visible: false, fixedrange: true},
      yaxis: {range: [levels - 0.5, -0.5], visible: false, fixedrange: true},
    });
  }

  const legend = roles.map((role) =>
    element('span', {className: 'swatch', style: `border-color: ${ROLE_COLORS.get(role)}`}, role));
  const origin = section.has_totals ? 'The source has totals, which have no start time. ' : '';
  return card('flame', 'Flame graph', [roles.includes('function') && foldLabel, search, reset],
    note(legend, `${origin}This is not a timeline: widths are sums, largest first. Click a box to zoom.`),
    box('flame', target), remarks);
}
