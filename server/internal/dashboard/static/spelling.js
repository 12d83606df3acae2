// Reads objects as people write them: as the command line prints them, or as the server's messages do.

// Reads KIND.GROUP. It returns nothing for a kind with no dot, or for a group that the server would refuse.
export function splitKind(text = "") {
  const [, kind, group] = /^([^./]+)\.([^/]+)$/.exec(text) ?? [];
  return kind && !/^v\d+((alpha|beta)\d+)?$/i.test(group) ? { kind, group } : undefined;
}

// Returns what text with a slash may mean, the likeliest first: KIND/NAMESPACE/NAME, KIND/NAME and NAMESPACE/NAME.
export function readings(text = "") {
  const [first, ...rest] = text.split("/").map((part) => part.trim());
  if (!first || rest.length === 0) return [];
  const kind = splitKind(first) ?? { kind: first };
  return [
    rest.length > 1 && rest[0] && { ...kind, namespace: rest[0], name: rest.slice(1).join("/") },
    { ...kind, name: rest.join("/") },
    { namespace: first, name: rest.join("/") },
  ].filter(Boolean);
}
