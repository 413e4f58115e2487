// The brain that a reader can turn. Its data come from fmri/brain_viewer.py.
// This is a small depth-buffered renderer, so that the page needs no library, network or WebGL.
(() => {
  const NO_PARCEL = -1;
  const UNSCORED_GREY = [209, 209, 209];
  const DARK = 102; // a colour with less green than this is too dark for a black outline alone
  const VIEW_HEIGHT = 19000; // in the points' unit, a hundredth of a millimetre
  const PIXELS_PER_RADIAN = 100; // of dragging
  const KEY_STEP = 26; // a key turns the brain as far as a drag of this many pixels
  const KEY_MOVES = {
    ArrowLeft: [-KEY_STEP, 0],
    ArrowRight: [KEY_STEP, 0],
    ArrowUp: [0, -KEY_STEP],
    ArrowDown: [0, KEY_STEP],
  };
  const SEAM = 1e-4; // triangles overlap by this much, so that no pixel falls between two

  const data = JSON.parse(document.getElementById("brain-data").textContent);
  const canvas = document.getElementById("brain");
  const mapChoice = document.getElementById("brain-map");
  const significantOnly = document.getElementById("brain-only");
  const label = document.getElementById("brain-label");
  const hint = label.textContent;
  const { width, height } = canvas;
  const context = canvas.getContext("2d");
  const meshes = [readMesh(data.hemispheres[0], -1), readMesh(data.hemispheres[1], 1)];

  const rowAtPixel = new Int16Array(width * height); // the row in data.parcels that each pixel shows
  let turn = 0;
  let tilt = 0;
  let frameRequested = false;
  let lastDrag = null; // the latest pointer event of a drag that is going on

  // Decodes base64 into 16-bit integers.
  function unpack(text) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    return new Int16Array(bytes.buffer);
  }

  // `side` is -1 for the left hemisphere and 1 for the right.
  function readMesh({ points, faces, rows }, side) {
    return { points: unpack(points), faces: unpack(faces), rows: unpack(rows), side };
  }

  function chosenMap() {
    return data.maps[mapChoice.selectedIndex];
  }

  function colourOf(map, row) {
    const isScored = row !== NO_PARCEL && map.scores[row] >= 0;
    if (!isScored || (significantOnly.checked && !map.significant[row])) return UNSCORED_GREY;
    const [lowest, highest] = data.limits;
    const share = Math.min(1, Math.max(0, (map.scores[row] - lowest) / (highest - lowest)));
    return data.colours[Math.round((data.colours.length - 1) * share)];
  }

  // Gives each vertex's place on the canvas, with z towards the reader.
  // The hemispheres turn as mirror images, so both show the same face.
  function project({ points, rows, side }) {
    const scale = height / VIEW_HEIGHT;
    const x = new Float32Array(rows.length);
    const y = new Float32Array(rows.length);
    const z = new Float32Array(rows.length);
    for (let i = 0; i < rows.length; i++) {
      const outward = side * points[3 * i];
      const front = points[3 * i + 1];
      const up = points[3 * i + 2];
      const near = outward * Math.cos(turn) - front * Math.sin(turn);
      const across = front * Math.cos(turn) + outward * Math.sin(turn);
      x[i] = width * (0.5 + side / 4) + side * scale * across;
      y[i] = height / 2 - scale * (up * Math.cos(tilt) - near * Math.sin(tilt));
      z[i] = scale * (near * Math.cos(tilt) + up * Math.sin(tilt));
    }
    return { x, y, z };
  }

  // Of a triangle's corners, the one with the most weight in the point a + s (b - a) + t (c - a).
  function nearestCorner(a, b, c, s, t) {
    if (1 - s - t >= Math.max(s, t)) return a;
    return s > t ? b : c;
  }

  // Paints a hemisphere's triangles wherever they are nearer than what `depths` holds.
  function paintMesh(mesh, map, pixels, depths) {
    const { faces, rows } = mesh;
    const { x, y, z } = project(mesh);
    for (let i = 0; i < faces.length; i += 3) {
      // The triangle has the corners a, b and c, and the edges u = b - a and v = c - a.
      const a = faces[i], b = faces[i + 1], c = faces[i + 2];
      const ux = x[b] - x[a], uy = y[b] - y[a], uz = z[b] - z[a];
      const vx = x[c] - x[a], vy = y[c] - y[a], vz = z[c] - z[a];
      const normalZ = ux * vy - uy * vx;
      const normalLength = Math.hypot(uy * vz - uz * vy, uz * vx - ux * vz, normalZ);
      const light = 0.6 + 0.4 * Math.abs(normalZ) / normalLength;

      const left = Math.max(0, Math.ceil(Math.min(x[a], x[b], x[c])));
      const right = Math.min(width - 1, Math.max(x[a], x[b], x[c]));
      const top = Math.max(0, Math.ceil(Math.min(y[a], y[b], y[c])));
      const bottom = Math.min(height - 1, Math.max(y[a], y[b], y[c]));
      for (let pixelY = top; pixelY <= bottom; pixelY++) {
        for (let pixelX = left; pixelX <= right; pixelX++) {
          // The pixel lies at a + s u + t v.
          const s = ((pixelX - x[a]) * vy - (pixelY - y[a]) * vx) / normalZ;
          const t = ((pixelY - y[a]) * ux - (pixelX - x[a]) * uy) / normalZ;
          const isInside = s >= -SEAM && t >= -SEAM && s + t <= 1 + SEAM;
          const pixel = pixelY * width + pixelX;
          const depth = z[a] + s * uz + t * vz;
          if (!isInside || depth <= depths[pixel]) continue;
          depths[pixel] = depth;
          rowAtPixel[pixel] = rows[nearestCorner(a, b, c, s, t)];
          const colour = colourOf(map, rowAtPixel[pixel]);
          for (let k = 0; k < 3; k++) pixels[4 * pixel + k] = colour[k] * light;
          pixels[4 * pixel + 3] = 255;
        }
      }
    }
  }

  // Whether another parcel lies `reach` pixels above, below or beside this pixel.
  function nearEdge(pixel, reach) {
    const steps = [reach, -reach, reach * width, -reach * width];
    return steps.some((step) => rowAtPixel[pixel + step] !== rowAtPixel[pixel]);
  }

  // Significant parcels are edged in black, and dark ones lined with white, as in the figure.
  function outlineParcels(map, pixels) {
    const setGrey = (pixel, level) => pixels.fill(level, 4 * pixel, 4 * pixel + 3);
    rowAtPixel.forEach((row, pixel) => {
      if (!map.significant[row]) return;
      if (nearEdge(pixel, 1)) {
        setGrey(pixel, 0);
      } else if (nearEdge(pixel, 2)) {
        const isDark = pixels[4 * pixel + 1] < DARK;
        setGrey(pixel, isDark ? 255 : 0);
      }
    });
  }

  function draw() {
    frameRequested = false;
    const map = chosenMap();
    const image = context.createImageData(width, height);
    const depths = new Float32Array(width * height).fill(-Infinity);
    rowAtPixel.fill(NO_PARCEL);
    for (const mesh of meshes) paintMesh(mesh, map, image.data, depths);
    outlineParcels(map, image.data);
    context.putImageData(image, 0, 0);
    context.font = "14px system-ui, sans-serif";
    context.textAlign = "center";
    context.fillText("left", width / 4, 14);
    context.fillText("right", 3 * width / 4, 14);
  }

  function rotate(across, down) {
    turn += across / PIXELS_PER_RADIAN;
    tilt += down / PIXELS_PER_RADIAN;
    if (!frameRequested) requestAnimationFrame(draw);
    frameRequested = true;
  }

  // Names the parcel under the pointer, with its score.
  function describe(event) {
    const ratio = width / canvas.clientWidth;
    const pixel = Math.floor(event.offsetY * ratio) * width + Math.floor(event.offsetX * ratio);
    const row = rowAtPixel[pixel] ?? NO_PARCEL;
    if (row === NO_PARCEL) {
      label.textContent = hint;
      return;
    }
    const map = chosenMap();
    const [parcel, name] = data.parcels[row];
    let text = `Parcel ${parcel}`;
    if (name !== String(parcel)) text += ` (${name})`;
    text += `: ${map.texts[row]}`;
    if (map.significant[row]) text += ", significant";
    label.textContent = text;
  }

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId); // the drag goes on outside the picture
    lastDrag = event;
    describe(event); // a finger cannot hover
  });
  canvas.addEventListener("lostpointercapture", () => { lastDrag = null; });
  canvas.addEventListener("pointermove", (event) => {
    if (lastDrag) {
      rotate(event.clientX - lastDrag.clientX, event.clientY - lastDrag.clientY);
      lastDrag = event;
    } else {
      describe(event);
    }
  });
  canvas.addEventListener("keydown", (event) => {
    const move = KEY_MOVES[event.key];
    if (move) {
      event.preventDefault();
      const [across, down] = move;
      rotate(across, down);
    }
  });
  mapChoice.addEventListener("change", () => {
    label.textContent = hint; // the score shown was the other map's
    draw();
  });
  significantOnly.addEventListener("change", draw);
  draw();
})();
