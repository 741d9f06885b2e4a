// The page of what changed between two profiles.

const newSide = (section) =>
  ({producer: section.new_producer, basis: section.new_basis, unit: section.new_unit,
    lane: section.compared === 'amount' && section.lane});
const growth = blankForNull((ratio) => signed(ratio, percent(ratio)));
const difference = blankForNull((change, unit) => signed(change, amount(change, unit)));

function changeTiles(section, table) {
  const {base, new: now} = table;
  const byShare = section.compared === 'share';
  return box('tiles',
    tile('Base', amount(base, section.unit), `${sectionTitle(section, byShare)}, summed`),
    tile('New', amount(now, section.new_unit), `${sectionTitle(newSide(section), byShare)}, summed`),
    !byShare && tile('Change', difference(now - base, section.unit), base > 0 && growth((now - base) / base) || ''),
    tile('Entries', `${count(table.added)} added`, `${count(table.removed)} removed`));
}

function changeChart(section, by, title) {
  const byShare = section.compared === 'share';
  const rows = rowsOf(section.tables[by]).filter((row) => (byShare ? row.share_change : row.change));
  const side = (label, value, unit, share) =>
    `${label} ${value == null ? 'has none' : [amount(value, unit), percent(share)].filter(Boolean).join(', ')}`;
  const bars = rows.slice(0, BARS).map((row) => {
    const value = byShare ? row.share_change * 100 : row.change;
    const change = byShare ? points(row.share_change) : difference(row.change, section.unit);
    return {
      name: row.name, value, color: value > 0 ? RED : BLUE,
      label: row.status === 'matched' ? change : `${change}, ${row.status}`,
      lines: [side('base', row.base, section.unit, row.base_share), side('new', row.new, section.new_unit, row.new_share)],
    };
  });
  if (!bars.length) return note('No entry that can be compared has changed.');
  return byShare ? barChart(bars, 'percentage points', 'change in share')
    : barChart(bars, section.unit, `${title}, change in self`);
}

function changeCards(section, title) {
  const {unit, tables} = section;
  const byShare = section.compared === 'share';
  const [tiles, bars] = [box(''), box('')];
  const [picker, search, holder] = tablePicker(tables, (rows, by, input) => dataTable(
    rows.map((row) => ({...row, growth: row.base && row.new != null && !byShare ? row.change / row.base : null})),
    [['name', by], ['status', 'status'], ['base', 'base', (value) => amount(value, unit)],
      ['new', 'new', (value) => amount(value, section.new_unit)],
      ['change', 'change', (value) => difference(value, unit)], ['growth', 'relative', growth],
      ['base_share', 'base share', percent], ['new_share', 'new share', percent],
      ['share_change', 'share change', points], ['base_calls', 'base calls', count], ['new_calls', 'new calls', count]],
    input,
  ), (by) => {
    fill(tiles, changeTiles(section, tables[by]));
    fill(bars, changeChart(section, by, title));
  });
  const heading = byShare ? 'Largest changes in share, not in amount' : 'Largest changes';
  return [tiles, card('changes', heading, [picker], bars), card('table', 'Table', [search], holder)];
}

function differencesPage({differences, profiles}) {
  const {sections} = differences;
  const titles = sections.map((each) => (each.compared === 'share'
    ? `${sectionTitle(each, true)} → ${sectionTitle(newSide(each), true)}`
    : sectionTitle(each, severalProducers(sections))));
  const ofBoth = (list) => profiles.flatMap((profile, at) => list(profile, at ? 'new' : 'base'));
  const own = ofBoth(({warnings}, side) => (warnings.columns.text ?? []).map((line) => `${side}: ${line}`));
  const devices = ofBoth((profile, side) => rowsOf(profile.devices).map((row) => ({...row, side})));
  return [
    warningList([...differences.warnings, ...own]),
    deviceCard(devices, profiles[0].devices.omitted + profiles[1].devices.omitted),
    !sections.length && note('Neither profile has any time to compare.'),
    ...sectionPicker(differences, titles, changeCards),
  ];
}
