// A table that sorts and searches all of its rows, and draws them a page at a time.

const PAGE_ROWS = 100;
const LONGEST_ON_ONE_LINE = 28;
const RELATIONS = {overlap: 'not added: overlaps other rows, or is a parked thread', alternative: 'not added: restates other rows'};

// A row has its values, its `name`, the `text` of each column that is shown, and its `details`.
function rowsOf(table) {
  return (table?.columns[0].names ?? []).map((name, at) => ({
    ...Object.fromEntries(Object.entries(table.values).map(([key, values]) => [key, values[at]])),
    text: Object.fromEntries(table.columns.map(({key, names, figures}) => [key, (names ?? figures)[at]])),
    details: table.details[at],
    name,
  }));
}

// The lists that divide a row, which are made when they are opened.
function breakdown(details) {
  const list = ({heading, names, figures}) => box('breakdown', element('h4', {}, heading),
    names.flatMap((name, at) => [span('value', figures[at]), nameOf(name, LONG)]));
  const made = element('details', {}, element('summary', {}, details.map((each) => each.heading).join(', ')));
  made.addEventListener('toggle', () => made.append(...details.map(list)), {once: true});
  return made;
}

// `extra` makes a last cell for each row, such as a bar, and `search` is a search box.
function dataTable(allColumns, rows, {search, extra} = {}) {
  const columns = allColumns.filter(({key}) => key === 'name' || rows.some((row) => row.text[key]));
  const named = columns.filter((column) => column.names).map((column) => column.key);
  const classOf = ({key, names}) => (key === 'name' ? 'text name-cell' : names ? 'text' : '');
  let ordered = rows;

  const headers = columns.map((column, at) => element('th', {className: classOf(column), scope: 'col'},
    column.heading && element('button', {onclick: () => sort(column, headers[at])}, column.heading)));
  const head = element('thead', {}, element('tr', {}, headers, extra && element('th', {className: 'extra'})));
  const body = element('tbody');
  const scroller = box('scroll', element('table', {}, head, body));
  const status = withRole('status', span(''));
  const more = element('button', {onclick: () => draw(body.rows.length * 4)}, 'Show more');

  // A browser takes what lies under the sticky header to be in view.
  body.addEventListener('focusin', ({target}) => {
    const covered = headers[0].getBoundingClientRect().bottom - target.closest('td').getBoundingClientRect().top;
    scroller.style.scrollPaddingTop = `${head.offsetHeight + 4}px`;
    if (covered > 0 && target.matches(':focus-visible')) scroller.scrollTop -= covered;
  });

  function sort({key, names}, header) {
    const was = header.getAttribute('aria-sort');
    const rising = was ? was === 'descending' : Boolean(names);
    headers.forEach((each) => each.removeAttribute('aria-sort'));
    header.setAttribute('aria-sort', rising ? 'ascending' : 'descending');
    const valueOf = (row) => (names ? shortened(row.text[key], LONG) : row[key]);
    const compare = names ? new Intl.Collator('en', {numeric: true}).compare : (a, b) => a - b;
    ordered = [...rows].sort((one, other) => {
      const [a, b] = [valueOf(one), valueOf(other)];
      return a == null || b == null ? (a == null) - (b == null) : compare(a, b) * (rising ? 1 : -1);
    });
    restart();
  }

  function cell(row, column) {
    const text = row.text[column.key];
    const made = element('td', {className: classOf(column)}, text && (column.names ? nameOf(text, LONG) : text));
    if (column.key === 'name') {
      made.append(...present([
        RELATIONS[row.relation] && element('small', {}, RELATIONS[row.relation]),
        row.details?.length > 0 && breakdown(row.details),
      ]));
    }
    made.classList.toggle('wraps', text?.length > LONGEST_ON_ONE_LINE);
    if (column.key === 'word') made.dataset.word = text;
    made.dataset.heading = column.heading; // a narrow screen shows it in each row
    return made;
  }

  function draw(limit) {
    const matches = matcher(search);
    const found = ordered.filter((row) => matches(...named.map((key) => row.text[key])));
    const shown = found.slice(0, limit);
    fill(body, shown.map((row) => element('tr', {},
      columns.map((each) => cell(row, each)), extra && element('td', {className: 'extra'}, extra(row)))));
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

// Buttons to choose among `tables`, a search box, and the chosen table. `extraFor` gives its rows' last cell,
// and `chosen` is told of it.
function tablePicker(tables, {chosen, extraFor} = {}) {
  const keys = Object.keys(tables);
  const [search, holder] = [searchBox('Search'), box('')];
  const picker = choices('by', keys.map((by) => `by ${by}`), (at) => {
    const [by, table] = [keys[at], tables[keys[at]]];
    const rows = rowsOf(table);
    fill(holder, dataTable(table.columns, rows, {search, extra: extraFor?.(rows, table)}),
      pruned(table.omitted, by === 'layer' ? 'of the last rows' : 'of the smallest rows'));
    chosen?.(table);
  });
  return [picker, search, holder];
}
