// The page's elements. Text reaches the page only as text nodes.

// What was typed or chosen, by the name of its control, so that it outlives a change of tab.
const remembered = new Map();

const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
// The page counts its own rows and boxes. Any other figure comes to it as text, as the terminal has it.
const count = (number) => number.toLocaleString('en-US');
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

const present = (children) => children.flat(3).filter(Boolean);
const fill = (parent, ...children) => parent.replaceChildren(...present(children));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  fill(made, ...children);
  return made;
}

const box = (className, ...children) => element('div', {className}, ...children);
const span = (className, ...children) => element('span', {className}, ...children);
const note = (...children) => element('p', {className: 'note'}, ...children);
const prunedText = (omitted, what) =>
  (omitted ? `Left out to keep this file small: ${count(omitted)} ${what}.` : '');
const pruned = (omitted, what) => omitted > 0 && note(prunedText(omitted, what));

function withRole(role, made) {
  made.setAttribute('role', role);
  return made;
}

function card(id, heading, controls, ...children) {
  const head = box('head', element('h2', {}, heading), controls);
  return element('section', {id, className: 'card'}, head, ...children);
}

// Two cards side by side, where there are two and room for them.
const pair = (...cards) => cards.some(Boolean) && box('pair', cards);

const tile = (label, figure, detail) =>
  box('tile', span('', label), element('strong', {}, figure), span('', detail));

// What may be taller or wider than its room, and can be scrolled by keyboard too.
const scrolling = (made) => Object.assign(made, {tabIndex: 0});

const factList = (lines) =>
  scrolling(element('dl', {}, lines.map(([label, text]) => [element('dt', {}, label), element('dd', {}, text)])));

const warningList = (lines) => lines.length > 0
  && scrolling(element('ul', {className: 'warnings'}, lines.map((line) => element('li', {}, line))));

// Buttons of which one is pressed: at first the one last chosen among those of this `name`.
function choices(name, labels, choose) {
  const press = (chosen) => {
    buttons.forEach((button, at) => button.setAttribute('aria-pressed', at === chosen));
    choose(chosen);
  };
  const buttons = labels.map((label, at) => element('button', {onclick() {
    remembered.set(name, label);
    press(at);
  }}, label));
  if (labels.length) press(Math.max(labels.indexOf(remembered.get(name)), 0));
  return labels.length > 1 && box('choices', buttons);
}

// As `choices`, for what may be too many for buttons.
function menu(name, labels, choose) {
  const made = element('select', {onchange: () => choose(made.selectedIndex)},
    labels.map((label) => element('option', {}, label)));
  made.setAttribute('aria-label', name);
  choose(0);
  return labels.length > 1 && made;
}

function checkbox(label, checked, changed) {
  const input = element('input', {type: 'checkbox', checked: remembered.get(label) ?? checked, onchange() {
    remembered.set(label, input.checked);
    changed();
  }});
  return [input, element('label', {}, input, ` ${label}`)];
}

function searchBox(label) {
  const input = element('input', {type: 'search', placeholder: label, value: remembered.get(label) ?? ''});
  input.setAttribute('aria-label', label);
  input.addEventListener('input', () => remembered.set(label, input.value));
  return input;
}
