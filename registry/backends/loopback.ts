import type { Env } from "../schemas/home.ts";

/** A backend's calls to the gate and to itself carry passwords, and must not go to the user's HTTP_PROXY. */
export function withDirectLoopback(env: Env): Env {
  const direct = (list = ""): string => (list === "*" ? list : [list, "127.0.0.1,localhost"].filter(Boolean).join());
  return { ...env, NO_PROXY: direct(env.NO_PROXY || env.no_proxy), no_proxy: direct(env.no_proxy || env.NO_PROXY) };
}
