/** Signal 0 only asks whether the process exists. */
export function hasEnded(pid: number): boolean {
  try {
    return pid === 0 || !process.kill(pid, 0);
  } catch {
    return true;
  }
}
