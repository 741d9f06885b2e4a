// Long names: their shorter forms, opening one whole, and searching them.

// For each long name, its forms: whole and demangled, then in at most 96, 48, 32 and 20 characters.
const FORMS = new Map();
const [WHOLE, LONG, MEDIUM, SHORT] = [0, 1, 2, 3];

const formsOf = (name) => FORMS.get(name) ?? [name];
const shortened = (name, form) => formsOf(name)[form] ?? name;

// A name that a click, Enter or the space bar opens whole, if it is shortened.
function nameOf(name, form) {
  const [short, whole] = [shortened(name, form), shortened(name, WHOLE)];
  const made = span('name', short);
  if (short === whole) return made;
  const show = (open) => {
    made.textContent = open ? whole : short;
    made.setAttribute('aria-expanded', open);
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

// Whether every word in a search box is in some form of these names. An ellipsis stands for any text.
function matcher(search) {
  const words = (search?.value ?? '').toLowerCase().split(/\s+|…|\.{3}/).filter(Boolean);
  return (...names) => words.every((word) =>
    names.some((name) => [name, ...formsOf(name)].some((form) => form.toLowerCase().includes(word))));
}
