// Returns a function that assigns each label a position next to its box, inside the image and clear of earlier labels.
// That function returns [left, top], or null if every candidate position is occupied. All values are in pixels.
function createLabelLayout(imageWidth, imageHeight) {
  const occupied = [];
  const overlaps = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
  return ([x0, y0, x1, y1], width, height) => {
    const tops = [y0 - height, y0, y1 - height, y1];
    for (let top = y0 + height; top + height < y1; top += height) tops.push(top);
    for (const top of tops.filter((top) => top >= 0 && top + height <= imageHeight)) {
      for (const x of [x0, x1 - width]) {
        const left = Math.max(0, Math.min(x, imageWidth - width));
        const bounds = [left, top, left + width, top + height];
        if (occupied.some((other) => overlaps(bounds, other))) continue;
        occupied.push(bounds);
        return [left, top];
      }
    }
    return null;
  };
}
