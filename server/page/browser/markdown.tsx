import { signal } from "@preact/signals";
import MarkdownIt, { type Token } from "markdown-it";
import { type ComponentChild, h, type VNode } from "preact";
import { useMemo } from "preact/hooks";
import { escapeControls } from "../../cli/words.ts";

/** A longer text is shown as it is, since a streaming reply is read again at each piece. */
const MOST_READ = 60_000;

export const showsRaw = signal(false);

const parser = new MarkdownIt({ html: false });

/** The address is always on show, and is all that can be clicked. Nothing is loaded from it, an image least of all. */
function link(label: ComponentChild[], address: string): ComponentChild {
  const target = /^https?:\/\//.test(address) ? (
    <a href={address} target="_blank" rel="noreferrer">
      {address}
    </a>
  ) : (
    address
  );
  return label.join("") === address ? target : [label, " (", target, ")"];
}

/** In `__init__.py` or a glob, the marks are part of a name. */
function isInName({ type, markup }: Token, before: ComponentChild): boolean {
  if (type !== "em_open" && type !== "strong_open") return false;
  return markup.startsWith("_") || (typeof before === "string" && /[\w/.]$/.test(before));
}

function closed(token: Token, children: ComponentChild[], before: ComponentChild): ComponentChild {
  if (isInName(token, before)) return [token.markup, children, token.markup];
  if (token.hidden) return children;
  if (token.tag === "a") return link(children, String(token.attrGet("href")));
  // An agent's headings are not the page's own.
  if (token.type === "heading_open") return <p class="heading">{children}</p>;
  return h(token.tag, { start: token.attrGet("start") }, children);
}

function leaf(token: Token): ComponentChild {
  const { type, content } = token;
  if (type === "inline") return elements(token.children ?? []);
  if (type === "image") return link([escapeControls(content)], String(token.attrGet("src")));
  if (type === "code_inline") return <code>{content}</code>;
  if (type === "fence" || type === "code_block") return <pre>{content}</pre>;
  if (type === "hr") return <hr />;
  // An entity can spell a character that reorders text.
  return type.endsWith("break") ? "\n" : escapeControls(content);
}

/** The parser only names the tags. No HTML is ever made, so nothing that an agent writes can become markup. */
function elements(tokens: Token[]): ComponentChild[] {
  const around: [Token, ComponentChild[]][] = [];
  let children: ComponentChild[] = [];
  for (const token of tokens) {
    if (token.nesting === 0) children.push(leaf(token));
    else if (token.nesting === 1) {
      around.push([token, children]);
      children = [];
    } else {
      const [opening, siblings] = around.pop() as [Token, ComponentChild[]];
      siblings.push(closed(opening, children, siblings.at(-1)));
      children = siblings;
    }
  }
  return children;
}

export function Markdown({ text }: { text: string }): VNode {
  const isRaw = showsRaw.value || text.length > MOST_READ;
  return useMemo(() => <div class="markdown">{isRaw ? text : elements(parser.parse(text, {}))}</div>, [text, isRaw]);
}
