// Unpacks the data and the chart library, and shows the first page.

function unpacked(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'));
  return new Response(stream, {headers: {'Content-Type': 'text/javascript; charset=utf-8'}});
}

const library = URL.createObjectURL(await unpacked('packed-plotly').blob());
await new Promise((onload, onerror) => document.head.append(element('script', {src: library, onload, onerror})));
const data = await unpacked('packed-data').json();

const heading = data.profiles.map((profile) => profile.title).join(' → ');
document.title = `${heading} · spanfold`;
document.getElementById('title').textContent = heading;

const show = (parts) => fill(document.getElementById('page'), ...parts);
if (data.differences) {
  document.getElementById('pages').append(choices(['Differences', 'Base', 'New'], (at) =>
    show(at ? profilePage(data.profiles[at - 1]) : differencesPage(data))));
} else {
  show(profilePage(data.profiles[0]));
}
