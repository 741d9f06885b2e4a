// A table that sorts and searches all of its rows, and draws them a page at a time.

const PAGE_ROWS = 100;
const NAME_LENGTH = 72;

// A column is [key, heading, format]. One with no format is text, and one with no value is left out.
function dataTable(rows, allColumns, search) {
  const columns = allColumns.filter(([key]) => rows.some((row) => row[key] != null));
  const texts = columns.filter(([, , format]) => !format).map(([key]) => key);
  let ordered = rows;
  let limit = PAGE_ROWS;

  const headers = columns.map(([key, heading, format], at) => element(
    'th', {className: format ? '' : 'text', scope: 'col'},
    element('button', {onclick: () => sort(key, headers[at], !format)}, heading)));
  const body = element('tbody');
  const status = element('span');
  const more = element('button', {onclick: () => draw(limit * 4)}, 'Show more');

  function sort(key, header, isText) {
    const was = header.getAttribute('aria-sort');
    const rising = was ? was === 'descending' : isText;
    headers.forEach((each) => each.removeAttribute('aria-sort'));
    header.setAttribute('aria-sort', rising ? 'ascending' : 'descending');
    const compare = isText ? new Intl.Collator('en', {numeric: true}).compare : (a, b) => a - b;
    ordered = [...rows].sort(({[key]: a}, {[key]: b}) =>
      (a == null || b == null ? (a == null) - (b == null) : compare(a, b) * (rising ? 1 : -1)));
    draw(PAGE_ROWS);
  }

  function cell(row, [key, , format]) {
    if (format) return element('td', {}, format(row[key]));
    const text = row[key] ?? '';
    if (key !== 'name' && key !== 'shape') return element('td', {className: 'text'}, text);
    const onfocus = ({target}) => { target.textContent = text; };
    return element('td', {className: 'text wide', title: text, tabIndex: -1, onfocus}, shorten(text, NAME_LENGTH));
  }

  function draw(newLimit) {
    limit = newLimit;
    const words = (search?.value ?? '').toLowerCase().split(/\s+/);
    const found = ordered.filter((row) => {
      const text = texts.map((key) => row[key] ?? '').join(' ').toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const shown = found.slice(0, limit);
    body.replaceChildren(...shown.map((row) => element('tr', {}, columns.map((each) => cell(row, each)))));
    status.textContent = shown.length < rows.length ? `${count(shown.length)} of ${count(rows.length)} rows. ` : '';
    more.hidden = shown.length === found.length;
  }

  if (search) search.oninput = () => draw(PAGE_ROWS);
  draw(PAGE_ROWS);
  const table = element('table', {}, element('thead', {}, element('tr', {}, headers)), body);
  return box('', box('scroll', table), note(status, more));
}
