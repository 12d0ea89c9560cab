type Shape = { size: number }

local Shape = {}
function Shape.grow(self: Shape, by: number) self.size += by end

-- A child gets copies of its parent's methods, so that a call looks in one table.
local function class(parent: { [string]: any }): { [string]: any }
    local child = table.clone(parent)
    child.__index = child
    return child
end

local Square, Circle, Triangle = class(Shape), class(Shape), class(Shape)
local function squareArea(self: Shape): number return self.size * self.size end
Square.area = squareArea
function Circle.area(self: Shape): number return 3.125 * self.size * self.size end
function Triangle.area(self: Shape): number return 0.43 * self.size * self.size end
function Triangle.grow(self: Shape, by: number) self.size += 2 * by end

local Frame = class(Square)
function Frame.area(self: Shape): number return squareArea(self) - 1 end

return function(size: number): number
    local kinds, shapes, seed, total = { Square, Circle, Triangle, Frame }, {}, 1, 0
    for index = 0, 999 do
        seed = seed * 16807 % 2147483647
        table.insert(shapes, (setmetatable({ size = index % 10 + 1 }, kinds[seed % 4 + 1])))
    end
    for _ = 1, size do
        for _, shape in shapes do
            shape:grow(0.001)
            total += shape:area()
        end
    end
    return total
end
