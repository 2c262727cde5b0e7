// Each run's section was rendered and escaped with the page, then compressed; this only unpacks it.
let runs;
async function show() {
  runs ??= document.getElementById("runs").textContent.split(" ");
  const packed = /^#\d+$/.test(location.hash) && runs[location.hash.slice(1)];
  if (!packed) return;
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const opened = document.getElementById("opened");
  opened.innerHTML = await new Response(stream).text();
  opened.scrollIntoView({ block: "nearest" });
}
addEventListener("hashchange", show);
if (location.hash) show();
document.getElementById("find").addEventListener("change", ({ target }) => {
  const tiles = [...document.getElementById("tiles").children];
  const tile = tiles.find((each) => each.title.startsWith(`${target.value}:`)) ?? tiles.find((each) => each.title.includes(target.value));
  if (tile) location.hash = tile.hash;
});
