// The page of what changed between two profiles.

const WORD_COLORS = {slower: RED, faster: GREEN};
const MOSTLY = 0.5;

const newSide = (section) =>
  ({producer: section.new_producer, basis: section.new_basis, unit: section.new_unit,
    lane: section.compared === 'amount' && section.lane});

function checkCard({what, unit, word, change, base, new: now}) {
  const side = (name, {value, spread, samples}, color) => ({
    name, pieces: [[value, color]],
    text: [amount(value, unit), samples > 1 && `${count(samples)} steps`, spread != null && `spread ${percent(spread)}`]
      .filter(Boolean).join(', '),
  });
  const figure = span(word === 'the same' ? '' : word, `${change == null ? 'up from 0' : growth(change)}, ${word}`);
  return box('check', element('h3', {}, `${what}: `, figure),
    barChart([side('base', base, GREY), side('new', now, WORD_COLORS[word] ?? GREY)]));
}

function verdictCard({headline: sentence, rule, checks, omitted}, windows) {
  const [old, now] = windows ?? [];
  const whole = old > 0 && rule !== 'sums' && element('p', {},
    `Over the whole recording, elapsed time (first device work to last) went from ${amount(old)} to ${amount(now)}: `,
    element('strong', {}, growth(now / old - 1)), '.');
  return card('verdict', sentence, [],
    checks.length > 0 && [note(`Comparing ${rule}.`), box('pair', checks.map(checkCard))],
    pruned(omitted, 'comparisons'), whole);
}

function changeTiles(section, table) {
  const {base, new: now} = table;
  const byShare = section.compared === 'share';
  const [inBase, inNew] = [table.columns.base, table.columns.new];
  return box('tiles',
    tile('Base', inBase ? amount(base, section.unit) : 'not recorded', `${sectionTitle(section, byShare)}, summed`),
    tile('New', inNew ? amount(now, section.new_unit) : 'not recorded', `${sectionTitle(newSide(section), byShare)}, summed`),
    !byShare && inBase && inNew && tile('Change in the sum', difference(now - base, section.unit), base > 0 && growth((now - base) / base)),
    table.added + table.removed > 0 && tile('Entries', `${count(table.added)} added`, `${count(table.removed)} removed`));
}

function unmatchedNote(tables, by) {
  const worst = (table) => Math.max(table.added_share, table.removed_share);
  const table = tables[by];
  if (worst(table) <= MOSTLY && table.added + table.removed <= MOSTLY * (table.count + table.omitted)) return null;
  const better = Object.keys(tables).filter((other) => other !== by && worst(tables[other]) < worst(table) / 2);
  return warningList([
    `Most entries by ${by} are unmatched: ${count(table.removed)} are only in the base `
    + `(${percent(table.removed_share)} of it), and ${count(table.added)} only in the new profile `
    + `(${percent(table.added_share)} of it).${better.length ? ` More of it matches by ${better.join(' and by ')}.` : ''}`,
  ]);
}

function changeChart(section, by) {
  const byShare = section.compared === 'share';
  const valueOf = (row) => (byShare ? row.share_change : row.change);
  const rows = rowsOf(section.tables[by]).filter(valueOf).slice(0, BARS);
  const [more, less] = byShare ? ['larger share', 'smaller share'] : ['slower: more self time', 'faster: less self time']
    .map((label) => (section.unit === 'ns' ? label : label.replace('time', () => section.unit)));
  const kinds = [
    [more, RED, (row) => row.status === 'matched' && valueOf(row) > 0],
    [less, GREEN, (row) => row.status === 'matched' && valueOf(row) < 0],
    ['added: only in new', ORANGE, (row) => row.status === 'added'],
    ['removed: only in base', LIGHT_BLUE, (row) => row.status === 'removed'],
  ];
  const side = (label, value, unit, share) =>
    `${label} ${value == null ? 'has none' : [amount(value, unit), percent(share)].filter(Boolean).join(', ')}`;
  const bars = rows.map((row) => {
    const change = byShare ? points(row.share_change) : difference(row.change, section.unit);
    return {
      name: row.name, pieces: [[valueOf(row), kinds.find(([, , has]) => has(row))[1]]],
      text: row.status === 'matched' ? change : `${change}, ${row.status}`,
      lines: [side('base', row.base, section.unit, row.base_share), side('new', row.new, section.new_unit, row.new_share)],
    };
  });
  return bars.length ? [legend(partsIn(rows, kinds)), barChart(bars, LONG)] : note('No entry that can be compared has changed.');
}

function changeCards(section) {
  const {unit} = section;
  const tables = Object.fromEntries(Object.entries(section.tables).filter(([, table], at) =>
    !at || table.columns.name.some((name) => !UNNAMED.includes(name))));
  const byShare = section.compared === 'share';
  const [tiles, bars] = [box(''), box('')];
  const [picker, search, holder] = tablePicker(tables, (rows, by, input) => dataTable(
    rows.map((row) => ({...row, growth: row.base && row.new != null && !byShare ? row.change / row.base : null})),
    [['name', by], ['status', 'status'], ['base', 'base self', (value) => amount(value, unit)],
      ['new', 'new self', (value) => amount(value, section.new_unit)],
      ['change', 'change', (value) => difference(value, unit)], ['growth', 'relative', growth],
      ['base_share', 'base share', percent], ['new_share', 'new share', percent],
      ['share_change', 'share change', points], ['base_calls', 'base calls', count], ['new_calls', 'new calls', count]],
    input,
  ), (by) => {
    fill(tiles, changeTiles(section, tables[by]));
    fill(bars, unmatchedNote(tables, by), changeChart(section, by));
  });
  const heading = byShare ? 'Largest changes in share, not in amount' : 'Largest changes';
  return [tiles, card('changes', heading, [picker], bars), card('table', 'Table', [search], holder)];
}

function differencesPage({differences, profiles}) {
  const {sections, verdict} = differences;
  const titles = sections.map((each) => (each.compared === 'share'
    ? `${sectionTitle(each, true)} → ${sectionTitle(newSide(each), true)}`
    : sectionTitle(each, severalProducers(sections))));
  const ofBoth = (list) => profiles.flatMap((profile, at) => list(profile, at ? 'new' : 'base'));
  const own = ofBoth(({warnings}, side) => textsOf(warnings).map((line) => `${side}: ${line}`));
  const bothSides = (id, heading, rowsFor, parts) => {
    const rows = ofBoth((profile, side) => rowsFor(profile).map((row) => ({...row, name: `${side}: ${row.name}`})));
    return partsIn(rows, parts).length > 0 && card(id, heading, [], stackedBars(rows, parts, 'ns', false));
  };
  return [
    verdictCard(verdict, differences.windows), warningList([...textsOf(differences.warnings), ...own]),
    pair(bothSides('devices', 'Devices, from their first work to their last', deviceRows, DEVICE_PARTS),
      bothSides('idle', 'Idle time by cause', idleRows, IDLE_PARTS)),
    !sections.length && note('Neither profile has any time to compare.'),
    sectionPicker(differences, titles, changeCards),
  ];
}
