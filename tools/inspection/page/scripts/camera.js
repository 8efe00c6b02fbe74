// Pans and zooms the graph.

const camera = {
  x: 0, y: 0, scale: 1, isSet: false,
  root: null, // Of the graph that it last looked at.

  attach(canvas, world) {
    Object.assign(this, { canvas, world });
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.onPress(event));
    // The click that ends a drag must select nothing.
    canvas.addEventListener("click", (event) => this.dragged && event.stopPropagation(), true);
  },

  move(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale, isSet: true });
    this.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  },

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const scale = Math.min(Math.max(this.scale * factor, 0.03), 2.5), ratio = scale / this.scale;
    this.move(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  },

  /** Shows all of a picture, or its top if the scale would have to be below `least`. */
  fit({ width, height }, least = 0.03) {
    const { clientWidth, clientHeight } = this.canvas;
    const scale = Math.max(Math.min(clientWidth / width, clientHeight / (height + 12), 1.1), least);
    const margin = (room, size) => Math.max((room - size * scale) / 2, 0);
    this.move(margin(clientWidth, width), margin(clientHeight, height + 12), scale);
  },

  /** Centres a box, unless it is in sight and may stay where it is. */
  include({ x, y, width, height }, mayStay) {
    const shifted = (offset, start, size, room) => {
      const first = offset + start * this.scale, extent = Math.min(size * this.scale, room - 40);
      const stays = mayStay && first >= 0 && first + extent <= room;
      return stays ? offset : (room - extent) / 2 - start * this.scale;
    };
    const { clientWidth, clientHeight } = this.canvas;
    this.move(shifted(this.x, x, width, clientWidth), shifted(this.y, y, height, clientHeight));
  },

  onWheel(event) {
    event.preventDefault();
    const { left, top } = this.canvas.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey) {
      const notch = Math.min(Math.max(event.deltaY, -25), 25);
      this.zoom(Math.exp(-notch / 100), event.clientX - left, event.clientY - top);
    } else this.move(this.x - event.deltaX, this.y - event.deltaY);
  },

  onPress(press) {
    const { x, y } = this, drag = new AbortController(), until = { signal: drag.signal };
    this.dragged = false;
    addEventListener("pointermove", (event) => {
      const dx = event.clientX - press.clientX, dy = event.clientY - press.clientY;
      this.dragged ||= Math.hypot(dx, dy) > 4;
      if (this.dragged) this.move(x + dx, y + dy);
    }, until);
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => drag.abort(), until);
  },
};
