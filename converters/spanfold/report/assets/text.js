// Numbers as text, and the page's elements. Names reach the page only as text nodes.

const TIME_UNITS = [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs'], [1, 'ns']];
const BYTE_UNITS = [[2 ** 30, 'GiB'], [2 ** 20, 'MiB'], [2 ** 10, 'KiB'], [1, 'B']];
const COUNT_UNITS = [[1e12, 'T'], [1e9, 'G'], [1e6, 'M'], [1, '']];

const blankForNull = (format) => (value, ...more) => (value == null ? '' : format(value, ...more));
const scaleFor = (value, units) => units.find(([scale]) => Math.abs(value) >= scale) ?? units.at(-1);
const count = blankForNull((value) => value.toLocaleString('en-US'));
const percent = blankForNull((share) => `${(share * 100).toFixed(1)}%`);
const signed = (value, text) => (value > 0 ? `+${text}` : text);
const points = blankForNull((change) => signed(change, `${(change * 100).toFixed(1)} points`));

function scaled(value, units) {
  const [scale, name] = scaleFor(value, units);
  const plain = () => count(Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(4)));
  const tiny = value && Math.abs(value) < 1;
  return `${scale > 1 ? (value / scale).toFixed(2) : tiny ? value.toPrecision(3) : plain()} ${name}`.trim();
}

const size = blankForNull((value) => scaled(value, BYTE_UNITS));
const amount = blankForNull((value, unit = 'ns') =>
  (unit === 'ns' ? scaled(value, TIME_UNITS) : `${scaled(value, COUNT_UNITS)} ${unit}`));

function sectionTitle({producer, basis, unit, lane}, withProducer) {
  const kind = basis === 'cpu' ? 'CPU' : basis && basis[0].toUpperCase() + basis.slice(1);
  return [withProducer && `${producer}:`, kind, unit === 'ns' ? 'time' : unit, lane && `in ${lane}`]
    .filter(Boolean).join(' ');
}

const severalProducers = (sections) => new Set(sections.map((each) => each.producer)).size > 1;

const FUNCTOR = /Functor|_kernel|_functor|Ops?$/;
const WRAPPER = /^(?:gpu_kernel_impl|(?:[AB]?Unary|Binary)Functor$|ReduceOp$)/;

// A generic kernel is told apart by the functor among its template arguments, which may come late.
function shortSignature(name, length) {
  const bare = name.replace(/^void |\(anonymous namespace\)::|\b\w+::/g, '');
  if (bare.length <= length) return bare;
  const [kernel, ...words] = bare.match(/\w+/g) ?? [];
  const functor = words.find((word) => FUNCTOR.test(word) && !WRAPPER.test(word));
  if (!functor) return `${bare.slice(0, length - 1)}…`;
  const room = length - functor.length - 3;
  return room >= kernel.length ? `${kernel}<…${functor}>`
    : room > 4 ? `${kernel.slice(0, room)}…<${functor}>` : `…${functor}`.slice(0, length);
}

function shorten(name, length) {
  if (name.length <= length) return name;
  if (name.startsWith('void ') || (name.includes('::') && name.includes('<'))) return shortSignature(name, length);
  const bare = name.replace(/^nn\.Module: |^autograd::engine::evaluate_function: |^[^ ]*\/(?=[^/ ]+\.py\()/, '');
  const tail = Math.floor(length / 3);
  return bare.length <= length ? bare : `${bare.slice(0, length - tail - 1)}…${bare.slice(-tail)}`;
}

function rowsOf(table) {
  const columns = Object.entries(table?.columns ?? {});
  return Array.from({length: table?.count ?? 0}, (_, row) =>
    Object.fromEntries(columns.map(([name, values]) => [name, values[row]])));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

const box = (className, ...children) => element('div', {className}, ...children);
const note = (...children) => element('p', {className: 'note'}, ...children);
const prunedText = (omitted, what) =>
  (omitted ? `Left out to keep this file small: ${count(omitted)} ${what}.` : '');
const pruned = (omitted, what) => note(prunedText(omitted, what));

function card(id, heading, controls, ...children) {
  const bar = box('bar', element('h2', {}, heading), ...controls);
  return element('section', {id, className: 'card'}, bar, ...children);
}

function tile(label, figure, detail) {
  const lines = [element('span', {}, label), element('strong', {}, figure), element('span', {}, detail)];
  return element('div', {className: 'tile', title: `${label}: ${figure} ${detail ?? ''}`}, lines);
}

const warningList = (lines) =>
  lines.length > 0 && element('ul', {className: 'warnings'}, lines.map((line) => element('li', {}, line)));

// Buttons of which one is pressed. The first is chosen once the caller has put them on the page.
function choices(labels, choose) {
  const press = (chosen) => {
    buttons.forEach((button, at) => button.setAttribute('aria-pressed', at === chosen));
    choose(chosen);
  };
  const buttons = labels.map((label, at) => element('button', {onclick: () => press(at)}, label));
  if (labels.length) queueMicrotask(() => press(0));
  return box('choices', buttons);
}

function checkbox(label, checked, onchange) {
  const input = element('input', {type: 'checkbox', checked, onchange});
  return [input, element('label', {}, input, ` ${label}`)];
}

const searchBox = (label, oninput) =>
  element('input', {type: 'search', placeholder: label, ariaLabel: label, oninput});

function fill(parent, ...children) {
  parent.querySelectorAll('.js-plotly-plot').forEach((chart) => Plotly.purge(chart));
  parent.replaceChildren(...children.filter(Boolean));
}
