/** The host that a name, an address or a URL stands for, in one spelling and without its port. */
export function hostIn(text: string): string | undefined {
  const [, wild = "", rest = ""] = /^(\*?\.)?(.*)$/s.exec(text.trim()) ?? [];
  const bare = /^[\da-f]*:[\da-f]*:[\da-f:.]*$/i.test(rest) ? `[${rest}]` : rest;
  const host = URL.parse(`http://${bare.replace(/^[a-z][\w+.-]*:\/\//i, "")}`)?.hostname.replace(/^\[|\]$|\.$/g, "");
  return host && /^[\w.:-]+$/.test(host) ? (wild && "*.") + host : undefined;
}

/** `*.example.com` stands for every host below that one. */
export function covers(pattern: string, host: string): boolean {
  return pattern.startsWith("*.") ? host.endsWith(pattern.slice(1)) : pattern === host;
}

/** A connection to the unspecified address stays on this machine too. */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|0\.0\.0\.0|::1?)$/.test(host);
}

/** An address or a name that means something only on a home's, an office's or a cloud's own network. */
export function isPrivate(host: string): boolean {
  const address = /^(10|192\.168|172\.(1[6-9]|2\d|3[01])|169\.254|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\.[\d.]+$/;
  return address.test(host) || /^(f[cd]|fe[89ab])[\da-f]*:|^::ffff:|\.(local|internal|lan|home\.arpa)$/.test(host);
}
