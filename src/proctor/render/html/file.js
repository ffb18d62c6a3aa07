// The source of a page that is one file. Details are in packs, and one is unpacked when a case of it is opened.

const packs = $$("script.details");

start({
  rows: $$("script.rows").flatMap((script) => JSON.parse(script.textContent)),
  async details({ pack, slot }) {
    const bytes = Uint8Array.from(atob(packs[pack].textContent), (char) => char.charCodeAt(0));
    const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const { texts, cases } = await new Response(json).json();
    return { ...cases[slot], texts: cases[slot].texts.map((number) => texts[number]) };
  },
});
