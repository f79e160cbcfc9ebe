/**
 * Replaces one of omp's methods with one made from it. Plain assignment would do nothing, in silence, on a version of
 * omp that has renamed the method.
 */
export function patch<Owner extends object, Name extends keyof Owner & string>(
  owner: Owner,
  name: Name,
  replacement: (original: Owner[Name]) => Owner[Name],
): void {
  if (typeof owner[name] !== "function") throw new Error(`This omp lacks ${name}, which deleg8 must replace.`);
  owner[name] = replacement(owner[name]);
}
