// Which view is shown. The address holds only its name: a tenant's would stay in the history.

let handed = {};

// Opens another view with something filled in, such as {scope}.
export function go(name, preset = {}) {
  handed = preset;
  location.hash = name;
}

export function takePreset() {
  const preset = handed;
  handed = {};
  return preset;
}
