/** A server-sent event stream. Objects with a `type` are sent under that event name. */
export function sse(events) {
  const body = events.map((event) => {
    const data = typeof event === "string" ? event : JSON.stringify(event);
    return `${event.type ? `event: ${event.type}\n` : ""}data: ${data}\n\n`;
  });
  return new Response(body.join(""), { headers: { "content-type": "text/event-stream" } });
}
