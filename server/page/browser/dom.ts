import { harmless } from "../../cli/words.ts";

export type Child = Node | string | false | 0 | undefined;

export function byId<Element extends HTMLElement = HTMLElement>(id: string): Element {
  return document.getElementById(id) as Element;
}

/** Strings only ever become text nodes, so nothing that an agent writes is read as markup. */
export function fill<Element extends HTMLElement>(parent: Element, ...children: Child[]): Element {
  parent.replaceChildren(...children.flatMap((child) => (typeof child === "string" ? harmless(child) : child || [])));
  return parent;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(Object.assign(document.createElement(tag), { className }), ...children);
}

/** A heading whose content is drawn when it is first opened. */
export function folded(className: string, heading: Child[], content: () => Node): HTMLDetailsElement {
  const details = element("details", className, element("summary", "", ...heading));
  details.addEventListener("toggle", () => details.append(content()), { once: true });
  return details;
}

const drawn = new WeakMap<HTMLElement, string>();

/** Fills `parent` only if `data` has changed, which keeps the reader's selection and open details. */
export function refill(parent: HTMLElement, data: unknown, children: () => Child[]): void {
  const print = JSON.stringify(data);
  if (drawn.get(parent) !== print) fill(parent, ...children());
  drawn.set(parent, print);
}

/** Puts `children` in this order. Those that are in place stay untouched, and those that move keep the focus. */
export function arrange(parent: HTMLElement, children: HTMLElement[]): void {
  const focused = document.activeElement;
  const wanted = new Set<Element>(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused instanceof HTMLElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}
