---@class Shape
---@field size number
local Shape = {}

---@param by number
function Shape:grow(by) self.size = self.size + by end

-- A child gets copies of its parent's methods, so that a call looks in one table.
---@param parent table
---@return table
local function class(parent)
    local child = {}
    for name, method in pairs(parent) do child[name] = method end
    child.__index = child
    return child
end

local Square, Circle, Triangle = class(Shape), class(Shape), class(Shape)
function Square:area() return self.size * self.size end
function Circle:area() return 3.125 * self.size * self.size end
function Triangle:area() return 0.43 * self.size * self.size end
---@param by number
function Triangle:grow(by) self.size = self.size + 2 * by end

local Frame = class(Square)
function Frame:area() return Square.area(self) - 1 end

---@param size integer
---@return number
return function(size)
    local kinds, shapes, seed, total = { Square, Circle, Triangle, Frame }, {}, 1, 0
    for index = 0, 999 do
        seed = seed * 16807 % 2147483647
        shapes[index + 1] = setmetatable({ size = index % 10 + 1 }, kinds[seed % 4 + 1])
    end
    for _ = 1, size do
        for index = 1, #shapes do
            local shape = shapes[index]
            shape:grow(0.001)
            total = total + shape:area()
        end
    end
    return total
end
