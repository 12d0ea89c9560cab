local CELL_SIZE, SIDE = 4, 200

-- A table cannot be a key by its contents, so a cell's two numbers are packed into one.
local function key(x, y) return x * 65536 + y end
local function cell_of(x, y) return math.floor(x / CELL_SIZE), math.floor(y / CELL_SIZE) end

local Grid = {}
Grid.__index = Grid

function Grid:insert(one)
    local cell = key(cell_of(one.x, one.y))
    if not self.cells[cell] then self.cells[cell] = {} end
    table.insert(self.cells[cell], one)
end

function Grid:near(place_x, place_y, radius)
    local found = {}
    local middle_x, middle_y = cell_of(place_x, place_y)
    for y = -1, 1 do
        for x = -1, 1 do
            local inside = self.cells[key(middle_x + x, middle_y + y)]
            if inside then
                for _, one in ipairs(inside) do
                    local apart_x, apart_y = one.x - place_x, one.y - place_y
                    if apart_x * apart_x + apart_y * apart_y < radius * radius then table.insert(found, one) end
                end
            end
        end
    end
    return found
end

---@param size integer
---@return integer
return function(size)
    local boids, seed = {}, 1
    for number = 1, 2000 do
        seed = seed * 16807 % 2147483647
        boids[number] = { x = seed % 1999 / 10, y = seed % 1997 / 10, speed_x = (seed % 11 - 5) / 8, speed_y = (seed % 13 - 6) / 8 }
    end
    local space, meetings = setmetatable({ cells = {} }, Grid), 0
    for _ = 1, size do
        space.cells = {}
        for _, one in ipairs(boids) do space:insert(one) end
        for _, one in ipairs(boids) do meetings = meetings + #space:near(one.x, one.y, CELL_SIZE) end
        for _, one in ipairs(boids) do
            one.x, one.y = one.x + one.speed_x, one.y + one.speed_y
            if one.x < 0 or one.x > SIDE then one.speed_x = -one.speed_x end
            if one.y < 0 or one.y > SIDE then one.speed_y = -one.speed_y end
        end
    end
    return meetings
end
