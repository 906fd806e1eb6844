// Every node is made here. Strings become text nodes, so nothing from a policy is ever parsed as markup.

function byId(id) {
  return document.getElementById(id);
}

function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function listPairs(list, pairs) {
  list.replaceChildren(...pairs.map(([name, value]) => html("li", {}, `${name} `, html("b", {}, value))));
}

function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
