import { fixtures } from "../backends/index.ts";

export const isOn = (backend, request) => fixtures[backend].model.endsWith(request.model);

/** Makes scripts in which each backend has steps of its own, and repeats its last. */
export const scriptsByBackend = (world) => (steps) => {
  const next = (request) => {
    const own = Object.entries(steps).find(([backend]) => isOn(backend, request))[1];
    const step = own.length > 1 ? own.shift() : own[0];
    return typeof step === "function" ? step(request) : step;
  };
  return world.script(...Array(40).fill(next));
};
