import type { Patch } from "../../../registry/schemas/results.ts";
import { byId, element, folded, refill } from "./dom.ts";

/** Files start open until this many lines are on show. */
const OPEN_LINES = 2000;
const CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

/** Neighbouring lines of one kind share an element, which keeps a large file cheap. */
function hunks(lines: string[]): HTMLElement {
  const view = element("pre", "");
  for (let from = 0, to = 1; from < lines.length; from = to++) {
    const sign = lines[from]?.[0] ?? "";
    while (lines[to]?.[0] === sign) to++;
    view.append(element("div", CLASSES[sign] ?? "", lines.slice(from, to).join("\n")));
  }
  return view;
}

function fileView(text: string): { view: HTMLDetailsElement; length: number } {
  const [header = "", ...rest] = text.replace(/\n$/, "").split("\n");
  const firstHunk = rest.findIndex((line) => line.startsWith("@@"));
  const lines = rest.slice(Math.max(firstHunk, 0));
  const count = (sign: string): string => `${sign}${lines.filter((line) => line.startsWith(sign)).length}`;
  const heading = [
    element("code", "", header.replace(/^diff --git "?a\/(.*?)"? "?b\/\1"?$/, "$1")),
    element("span", "good", count("+")),
    element("span", "bad", count("-")),
  ];
  return { view: folded("file", heading, () => hunks(lines)), length: lines.length };
}

export function drawDiff({ diff, note }: Patch): void {
  refill(byId("diff"), [diff, note], () => {
    const files = diff ? diff.split(/(?<=\n)(?=diff --git )/).map(fileView) : [];
    const list = document.createDocumentFragment();
    let room = OPEN_LINES;
    for (const { view, length } of files) {
      view.open = length <= room;
      if (view.open) room -= length;
      list.append(view);
    }
    return [list, element("p", "note", note ?? (diff ? "" : "No changes."))];
  });
}
