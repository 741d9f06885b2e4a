// Bars and the heat map, drawn by Plotly. Each chart has one basis and one unit.

const BARS = 15;
const LABEL_LENGTH = 38;
const [BLUE, RED] = ['#3f74c0', '#cf5a44'];

// Plotly reads tags and entities in every label, so all text that it gets goes through here.
const inert = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');

function tooltip(name, ...lines) {
  const wrapped = shorten(name, 450).match(/.{1,90}/gu) ?? [];
  return [...wrapped.map((line) => `<b>${inert(line)}</b>`), ...lines.filter(Boolean).map(inert)].join('<br>');
}

function plot(target, trace, layout) {
  const common = {
    font: {family: 'system-ui, sans-serif', size: 12, color: '#1c2430'},
    hoverlabel: {bgcolor: '#fff', bordercolor: '#586374', font: {color: '#1c2430'}, align: 'left'},
    margin: {l: 4, r: 4, t: 4, b: 40}, hovermode: 'closest', dragmode: false, showlegend: false,
  };
  target.style.height = `${layout.height}px`;
  const config = {displayModeBar: false, responsive: true, doubleClick: false};
  return Plotly.react(target, [{hoverinfo: 'text', ...trace}], {...common, ...layout}, config);
}

// Plotly measures its container, so it draws once the caller has put that on the page.
function chart(draw) {
  const target = box('chart');
  queueMicrotask(() => draw(target));
  return target;
}

// Rows are numbered, because two names may be the same once they are shortened.
const nameAxis = (names) => ({
  tickvals: names.map((_, at) => at), ticktext: names.map((name) => inert(shorten(name, LABEL_LENGTH))),
  range: [names.length - 0.5, -0.5], automargin: true, fixedrange: true, showgrid: false, zeroline: false,
  ticks: 'outside', tickcolor: '#fff',
});

function axisUnit(values, unit) {
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return unit === 'ns' ? scaleFor(largest, TIME_UNITS) : [1, unit];
}

// A bar is {name, value, label, lines, color}.
function barChart(bars, unit, what) {
  const [scale, unitName] = axisUnit(bars.map((bar) => bar.value), unit);
  const x = bars.map((bar) => bar.value / scale);
  const [low, high] = [Math.min(0, ...x), Math.max(0, ...x)];
  const room = (high - low) * 0.3 || 1;
  return chart((target) => plot(target, {
    type: 'bar', orientation: 'h', x, y: bars.map((_, at) => at),
    marker: {color: bars.map((bar) => bar.color ?? BLUE)},
    text: bars.map((bar) => inert(bar.label)), textposition: 'outside', cliponaxis: false, constraintext: 'none',
    hovertext: bars.map((bar) => tooltip(bar.name, ...bar.lines)),
  }, {
    height: 50 + 22 * bars.length,
    xaxis: {title: {text: inert(`${what} (${unitName})`), font: {size: 12}}, fixedrange: true,
      range: [low && low - room, high + room]},
    yaxis: nameAxis(bars.map((bar) => bar.name)),
  }));
}

function drawHeatMap(target, heat, unit, eachRow) {
  const [scale, unitName] = axisUnit(heat.self.flat(), unit);
  const z = heat.self.map((row) => {
    const divisor = eachRow ? Math.max(...row) / 100 || 1 : scale;
    return row.map((value) => (value == null ? null : value / divisor));
  });
  plot(target, {
    type: 'heatmap', z, x: heat.layers.map(String), y: heat.ops.map((_, at) => at),
    zmin: 0, zmax: Math.max(...z.flat()) || 1, xgap: 1, ygap: 1, hoverongaps: false,
    colorscale: [[0, '#f3f6fb'], [0.5, '#6f9bd6'], [1, '#14315f']],
    colorbar: {title: {text: inert(eachRow ? '% of row max' : unitName)}, thickness: 12, outlinewidth: 0},
    text: heat.self.map((row, op) => row.map((value, at) =>
      tooltip(heat.ops[op], `layer ${heat.layers[at]}`, `self ${amount(value, unit)}`))),
  }, {
    height: 60 + Math.max(18 * heat.ops.length, 80),
    xaxis: {title: {text: 'layer', font: {size: 12}}, type: 'category', fixedrange: true, showgrid: false},
    yaxis: nameAxis(heat.ops),
  });
}
