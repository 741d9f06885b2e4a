// Unpacks the data, and shows the first page.

const packed = Uint8Array.from(atob(document.getElementById('packed-data').textContent), (each) => each.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream('deflate'))).json();
for (const [name, ...forms] of data.labels) FORMS.set(name, forms);

const heading = data.titles.join(' → ');
document.title = `${heading} · spanfold`;
document.getElementById('title').textContent = heading;

const show = (parts) => fill(document.getElementById('page'), parts);
if (data.differences) {
  document.getElementById('pages').append(choices('page', ['Differences', 'Base', 'New'], (at) =>
    show(at ? profilePage(data.profiles[at - 1]) : differencesPage(data))));
} else {
  show(profilePage(data.profiles[0]));
}

addEventListener('resize', () => document.querySelector('.boxes')?.redraw());
