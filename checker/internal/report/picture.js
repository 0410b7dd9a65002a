;
document.head.appendChild(document.createElement('style')).textContent = `
  html { background: #fff; }
  #legend svg { overflow: visible; }
  .target-rect:focus { opacity: 1; fill: transparent; stroke: #1b2430; stroke-width: 4; outline: none; }
  @media (prefers-color-scheme: dark) { html { filter: invert(.88) hue-rotate(180deg); } }`

// Porcupine explains an operation only under the pointer, so the focus plays the pointer.
function offerToKeyboard(box) {
  const point = type => {
    const {left, bottom} = box.getBoundingClientRect()
    box.dispatchEvent(new MouseEvent(type, {clientX: left, clientY: bottom - 15}))
  }
  box.setAttribute('tabindex', 0)
  box.setAttribute('role', 'img')
  box.setAttribute('aria-describedby', 'explanation')
  box.setAttribute('aria-label', data.Partitions[box.dataset.partition]?.History[box.dataset.index].Description ?? '')
  box.addEventListener('focus', () => ['mouseover', 'mousemove'].forEach(point))
  box.addEventListener('blur', () => point('mouseout'))
}

// Porcupine sizes each box by measuring its text, and a sandboxed frame starts with no size at all.
function drawOnceSized() {
  if (!innerWidth) return setTimeout(drawOnceSized, 50)
  render(data)
  document.querySelector('.tooltip').id = 'explanation'
  document.querySelectorAll('.target-rect').forEach(offerToKeyboard)
}
drawOnceSized()
