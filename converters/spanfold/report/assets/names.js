// Long names: their shorter forms, opening one whole, and the tooltip.

// For each long name, its forms of at most 96, 48, 32 and 20 characters.
const FORMS = new Map();
const [LONG, MEDIUM] = [0, 1];

const formsOf = (name) => FORMS.get(name) ?? [name];
const shortened = (name, form) => formsOf(name)[form] ?? name;

// A name that a click, Enter or the space bar opens whole, if it is shortened.
function nameOf(name, form) {
  const short = shortened(name, form);
  const made = span('name', short);
  if (short === name) return made;
  const show = (whole) => {
    made.textContent = whole ? name : short;
    made.setAttribute('aria-expanded', whole);
  };
  const toggle = () => show(made.textContent === short);
  show(false);
  return Object.assign(withRole('button', made), {
    tabIndex: 0,
    onclick: () => getSelection().isCollapsed && toggle(), // so that it can be copied
    onkeydown(event) {
      if (event.key !== 'Enter' && event.key !== ' ') return;
      event.preventDefault();
      toggle();
    },
  });
}

const tip = document.getElementById('tip');

function showTip([name, ...lines], x, y) {
  fill(tip, element('strong', {}, shortened(name, LONG)), lines.map((line) => line && box('', line)));
  Object.assign(tip, {hidden: false, style: 'left: 0; top: 0'});
  const {width, height} = tip.getBoundingClientRect();
  const {clientWidth, clientHeight} = document.documentElement;
  const top = y + 16 + height < clientHeight ? y + 16 : Math.max(y - 24 - height, 0);
  tip.style = `left: ${Math.max(Math.min(x + 12, clientWidth - width - 4), 0)}px; top: ${top}px`;
}

const hideTip = () => { tip.hidden = true; };

// `lines` gives a name and what to say of it, given how far across `made` the pointer is, from 0 to 1.
function withTip(made, lines) {
  return Object.assign(made, {
    onpointermove({clientX, clientY}) {
      const {left, width} = made.getBoundingClientRect();
      showTip(lines(Math.min(Math.max((clientX - left) / width, 0), 0.999999)), clientX, clientY);
    },
    onfocus() {
      const {left, bottom} = made.getBoundingClientRect();
      if (made.matches(':focus-visible')) showTip(lines(0), left, bottom - 12);
    },
    onpointerleave: hideTip,
    onblur: hideTip,
  });
}
