---@param size integer
---@return integer
return function(size)
    local total = 0
    for row = 0, size - 1 do
        local cy = 2 * row / size - 1
        for column = 0, size - 1 do
            local cx, x, y = 2 * column / size - 1.5, 0, 0
            for _ = 1, 100 do
                local xx, yy = x * x, y * y
                if xx + yy > 4 then break end
                y = 2 * x * y + cy
                x = xx - yy + cx
                total = total + 1
            end
        end
    end
    return total
end
