// A table that sorts and searches all of its rows, and draws them a page at a time.

const PAGE_ROWS = 100;
const NAMED = ['name', 'shape'];

const remark = (text) => text && element('small', {}, text);

// A column is [key, heading, format], and `format` gets the value and its row.
// One with no format is text, and one with no value is left out. A row's `remark` goes under its name.
function dataTable(rows, allColumns, search) {
  const columns = allColumns.filter(([key]) => rows.some((row) => row[key] != null));
  const texts = columns.filter(([, , format]) => !format).map(([key]) => key);
  const classOf = ([key, , format]) => (NAMED.includes(key) ? `text ${key}-cell` : format ? '' : 'text');
  let ordered = rows;

  const headers = columns.map((column, at) => element('th', {className: classOf(column), scope: 'col'},
    column[1] && element('button', {onclick: () => sort(column, headers[at])}, column[1])));
  const body = element('tbody');
  const scroller = box('scroll', element('table', {}, element('thead', {}, element('tr', {}, headers)), body));
  const status = withRole('status', span(''));
  const more = element('button', {onclick: () => draw(body.rows.length * 4)}, 'Show more');

  function sort([key, , format], header) {
    const was = header.getAttribute('aria-sort');
    const rising = was ? was === 'descending' : !format;
    headers.forEach((each) => each.removeAttribute('aria-sort'));
    header.setAttribute('aria-sort', rising ? 'ascending' : 'descending');
    const byText = new Intl.Collator('en', {numeric: true}).compare;
    const compare = format ? (a, b) => a - b : (a, b) => byText(shortened(a, LONG), shortened(b, LONG));
    ordered = [...rows].sort(({[key]: a}, {[key]: b}) =>
      (a == null || b == null ? (a == null) - (b == null) : compare(a, b) * (rising ? 1 : -1)));
    restart();
  }

  function cell(row, column) {
    const [key, heading, format] = column;
    const value = row[key];
    const content = value != null && (NAMED.includes(key) ? nameOf(value, LONG) : format?.(value, row) ?? value);
    const made = element('td', {className: classOf(column)}, content, key === 'name' && remark(row.remark));
    made.dataset.heading = heading; // a narrow screen shows it in each row
    return made;
  }

  function draw(limit) {
    const matches = matcher(search);
    const found = ordered.filter((row) => matches(texts.map((key) => row[key] ?? '').join(' ')));
    const shown = found.slice(0, limit);
    fill(body, shown.map((row) => element('tr', {}, columns.map((each) => cell(row, each)))));
    const matching = found.length < rows.length ? ' that match' : '';
    status.textContent = rows.length && !found.length ? `No row matches “${search.value.trim()}”.`
      : shown.length < found.length ? `The first ${count(limit)} of ${count(found.length)} rows${matching}. `
        : matching && `${count(found.length)} of ${counted(rows.length, 'row')}.`;
    more.hidden = shown.length === found.length;
  }

  function restart() {
    draw(PAGE_ROWS);
    scroller.scrollTop = 0;
  }

  if (search) search.oninput = restart;
  restart();
  return box('', scroller, note(status, more));
}

// Buttons to choose among `tables`, a search box, and the chosen table as `draw` makes it.
function tablePicker(tables, draw, chosen = () => {}) {
  const keys = Object.keys(tables);
  const [search, holder] = [searchBox('Search'), box('')];
  const picker = choices('by', keys.map((by) => `by ${by}`), (at) => {
    const by = keys[at];
    const which = by === 'layer' ? 'of the last rows' : 'of the smallest rows';
    fill(holder, draw(rowsOf(tables[by]), by, search), pruned(tables[by].omitted, which));
    chosen(by);
  });
  return [picker, search, holder];
}
