// The runs of a dataset in order: a point for each, and a line at the level that they keep.

const RUN_MARKS = [
  ['run', BLUE, 'ok'], ['first run of a lasting slowdown', RED, 'slower from here'],
  ['outlier', ORANGE, 'outlier'], ['incomplete, and not judged', GREY, 'incomplete'],
];

function runChart({columns}, rows) {
  const amounts = rows.map((row) => row.amount);
  const top = amounts.indexOf(largest(amounts));
  const x = (at) => (at + 0.5) / rows.length;
  const levels = rows.flatMap(({level}, at) =>
    (level == null ? [] : [at - 0.5, at + 0.5].map((edge) => point(x(edge), level / amounts[top]))));
  const marks = RUN_MARKS.filter(([, , word]) => rows.some((row) => row.word === word));
  const paths = marks.map(([, stroke, word]) => ({class: 'dots', stroke, d: rows.map((row, at) =>
    (row.word === word ? `M${point(x(at), row.amount / amounts[top])}h0.01` : '')).join('')}));
  const slower = rows.findIndex((row) => row.word === 'slower from here');
  return [legend([...marks, ...levels.length ? [['level', LIGHT_BLUE]] : []]), plot(
    [...levels.length ? [{class: 'curve', stroke: LIGHT_BLUE, d: `M${levels.join(' ')}`}] : [], ...paths],
    {
      across: [rows[0].name, rows.at(-1).name], up: ['0', rows[top].text.amount],
      stops: rows.map((row, at) => [x(at), figuresOf(columns, row)]), start: slower < 0 ? rows.length - 1 : slower,
    },
  )];
}

function historyCard({over, sentences, growth, series, omitted}) {
  const holder = box('');
  const picker = series.length > 0 && menu('Case', series.map((each) => each.title), (at) => {
    const rows = rowsOf(series[at]);
    fill(holder, element('h3', {}, series[at].title), runChart(series[at], rows),
      element('details', {}, element('summary', {}, 'Run by run'), dataTable(series[at].columns, rows)),
      pruned(series[at].omitted, 'of the first runs'));
  });
  const grown = rowsOf(growth);
  return card('trend', `Trend over ${over}`, [picker],
    sentences.texts.map((text) => element('p', {className: 'finding'}, text)), holder, pruned(omitted, 'cases'),
    grown.length > 0 && box('growth', element('h3', {}, growth.title), barTable(growth.columns, grown, 'change')));
}
